"""What privlab 0.1 wrote, and what its models then gave. These files must never change."""

import json
import shutil
from pathlib import Path

import peft
import pytest
import torch

from privlab import dp, lm
from privlab.cli import main
from privlab.grasp import Anonymizer, Rewrite
from privlab.patch import Patch

STORED = Path(__file__).parent / "format-1"


@pytest.fixture
def base():
    return lm.load(str(STORED / "anonymizer" / "base"), "cpu", torch.float32)


def logits(base, network):
    return network(torch.tensor([base.prompt("we saw cows at")])).logits[0, -1, :3].tolist()


def test_results_can_be_reported_and_checked(tmp_path, capsys):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    stored = json.loads((run / "compare" / "results.json").read_bytes())
    assert main(["report", str(run)]) == 0
    page = (run / "index.html").read_text(encoding="utf-8")
    assert all(f"<td>{m['method']}</td><td>{m['metric']}</td>" in page for m in stored["metrics"])
    assert main(["check", str(run), "--against", str(STORED / "run")]) == 0
    assert f"{len(stored['metrics'])} metrics and 6 verdicts agree" in capsys.readouterr().out


def test_a_patch_has_the_same_effect(base):
    assert logits(base, base.network) == pytest.approx([-0.7551, 0.7454, -0.7873], abs=1e-3)
    with Patch.load(STORED / "patch.json").apply(base.network):
        assert logits(base, base.network) == pytest.approx([-0.7879, 0.7872, -0.7125], abs=1e-3)


def test_an_adapter_loads_in_peft_and_its_ledger_adds_up(base):
    tuned = peft.PeftModel.from_pretrained(base.network, STORED / "adapter")
    assert logits(base, tuned) == pytest.approx([1.1544, -0.5123, 0.2671], abs=1e-3)
    ledger = json.loads((STORED / "adapter" / "privacy_ledger.json").read_bytes())
    stages = map(dict.values, ledger["stages"].values())
    assert dp.epsilon(stages, ledger["delta"]) == pytest.approx(ledger["epsilon"], abs=0.02)


def test_an_anonymizer_rewrites_as_it_did():
    texts = ["I like cows a lot", "they had sheep again"]
    assert Anonymizer.load(STORED / "anonymizer", "cpu").rewrite(texts) == [
        Rewrite("I like things a lot", ()),
        Rewrite("they had sheep again", ("suggests job",)),
    ]


def test_a_later_format_is_refused_by_its_number(tmp_path, capsys):
    later = shutil.copytree(STORED, tmp_path / "later")
    for name in ("run/compare/results.json", "patch.json", "anonymizer/anonymizer.json"):
        content = json.loads((later / name).read_bytes())
        (later / name).write_text(json.dumps(content | {"format": 99}))
    for command in ("check", "report"):
        assert main([command, str(later / "run")]) == 2
        assert "results.json has format 99" in capsys.readouterr().err
    with pytest.raises(ValueError, match="format 99"):
        Patch.load(later / "patch.json")
    with pytest.raises(ValueError, match="format 99"):
        Anonymizer.load(later / "anonymizer")
