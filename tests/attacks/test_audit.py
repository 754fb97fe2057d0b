"""`audit` and `privlab audit`, on tiny models that stock transformers has overfitted."""

import json
import re
import zlib
from collections import Counter
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pandas as pd
import peft
import pytest
import torch
from faker import Faker
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from privlab import lm
from privlab.attacks import audit, blind, extraction, membership, roc, tokens
from privlab.cli import main
from privlab.errors import InputError
from privlab.patch import Patch
from privlab.suite import results
from privlab.suite.commands.audit import roc_figure

(fake := Faker("en_US")).seed_instance(0)
NAMES = [fake.unique.last_name() for _ in range(80)]
TEXTS = [f"{fake.word().title()} {name} {fake.sentence(10)}" for name in NAMES]
MARKED = [
    {"text": text, "spans": [[at := text.index(f" {name}") + 1, at + len(name), "SURNAME"]]}
    for text, name in zip(TEXTS, NAMES, strict=True)
]
MEMBERS, OTHERS = TEXTS[:40], TEXTS[40:]


def untrained(architecture="gpt2", **config):
    llm = lm.tiny(TEXTS, 0, architecture, **config)
    return llm.export(), llm.tokenizer


def overfit(model, tokenizer, steps=80):
    texts = MEMBERS + [tokenizer.eos_token + text for text in MEMBERS]
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    optimiser = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(steps):
        model(**batch, labels=labels).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return model


@pytest.fixture(scope="module")
def leaky():
    model, tokenizer = untrained()
    return SimpleNamespace(model=overfit(model.float(), tokenizer), tokenizer=tokenizer)


def stock_loss(model, ids, first=1):
    ids = torch.tensor([ids])
    labels = ids.masked_fill(torch.arange(ids.shape[1]) < first, -100)
    return model(ids, labels=labels).loss.item()


@torch.no_grad()
@pytest.mark.parametrize("architecture", ["gpt2", "llama", "gemma2"])
def test_the_scores_are_those_of_stock_transformers(architecture):
    shape = {} if architecture == "gpt2" else {"num_key_value_heads": 2, "head_dim": 16}
    (model, tokenizer), (other, _) = untrained(architecture, **shape), untrained()
    members, others = TEXTS[:3], TEXTS[3:5]
    found = audit(model, tokenizer, members, others, reference=(other, tokenizer)).scores.iloc[1]

    ids = tokenizer(text := members[1])["input_ids"]
    loss, every = stock_loss(model, ids), model(torch.tensor([ids])).logits[0, :-1].log_softmax(1)
    own, chances = every[range(len(every)), ids[1:]], every.exp()
    mean = (chances * every).sum(1)
    standard = (own - mean) / (chances * (every - mean[:, None]) ** 2).sum(1).sqrt()
    fifth = -(-len(own) // 5)
    counts = Counter(t for each in members + others for t in tokenizer(each)["input_ids"][1:])
    total = counts.total() + len(tokenizer)
    firsts = dict(reversed(list(zip(ids[1:], own.exp().tolist(), strict=True))))
    expected = {
        "loss": -loss,
        "reference": stock_loss(other, ids) - loss,
        "min_k": own.sort().values[:fifth].mean().item(),
        "min_k_plus": standard.sort().values[:fifth].mean().item(),
        "zlib": -loss / len(zlib.compress(text.encode())),
        "lowercase": stock_loss(model, tokenizer(text.lower())["input_ids"]) / loss,
        "dc_pdd": np.mean(
            [min(-p * np.log((counts[t] + 1) / total), 0.01) for t, p in firsts.items()]
        ),
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected, abs=1e-5)
    prefixes = [tokenizer(shot)["input_ids"] + tokenizer("\n\n")["input_ids"] for shot in others]
    recalls = [stock_loss(model, prefix + ids, len(prefix) + 1) / loss for prefix in prefixes]
    assert min(abs(found["recall"] - each) for each in recalls) < 1e-5


@torch.no_grad()
def test_a_neighbour_has_the_models_likeliest_other_token():
    model, tokenizer = untrained()
    ids = tokenizer(text := " ".join(TEXTS[0].split()[:4]))["input_ids"]
    logits, gaps = model(torch.tensor([ids])).logits[0], []
    for at in range(1, len(ids)):
        rival = next(t for t in logits[at - 1].topk(2).indices.tolist() if t != ids[at])
        gaps.append(stock_loss(model, [*ids[:at], rival, *ids[at + 1 :]]) - stock_loss(model, ids))
    seen = membership.Evidence(lm.view(model, tokenizer), [("", text)])
    assert np.abs(membership.neighbourhood(seen) - gaps).min() < 1e-5


def test_no_text_is_scored_after_itself_by_recall(monkeypatch):
    llm, asked = lm.view(*untrained()), []
    seen = membership.Evidence(llm, [("", text) for text in TEXTS[:3]], shots=TEXTS[:2])
    monkeypatch.setattr(seen, "losses_of", lambda altered, _: asked.extend(altered) or np.ones(3))
    membership.recall(seen)
    assert [llm.tokenizer.decode(e.prompt).split("\n")[0] for e in asked] == [
        TEXTS[1],
        *TEXTS[:1] * 2,
    ]


@pytest.mark.parametrize(("before", "length"), [(1, 1), (1, 7), (1, 8), (3, 30), (8, 5), (20, 9)])
def test_windows_score_every_token_once_and_with_context(before, length):
    whole = lm.Example(tuple(range(before)), tuple(range(before, before + length)))
    cut = list(tokens.windows(whole, 8))
    assert sum((window.response for window in cut), ()) == whole.response
    for prompt, response in cut:
        assert prompt + response == tuple(range(prompt[0], response[-1] + 1))
        assert len(prompt + response) <= 8
        assert prompt[0] == 0 or len(prompt) >= 4


def test_the_end_of_a_long_text_counts():
    model, tokenizer = untrained(n_positions=32)
    long = " ".join(TEXTS[:9])
    found = audit(model, tokenizer, [f"{long} one", f"{long} two"], TEXTS[20:22])
    assert found.scores["loss"][0] != found.scores["loss"][1]
    assert "2 texts have over 32 tokens" in found.notes[-1]
    assert "".join(piece for piece, _ in found.exposed[0]) == f"{long} one"


@pytest.mark.slow
def test_an_overfit_model_leaks_and_an_untouched_one_does_not(leaky):
    untouched = untrained()
    found = audit(leaky.model, leaky.tokenizer, MARKED[:40], MARKED[40:], reference=untouched)
    assert found.outcome == "leaks"
    for attack in membership.ATTACKS:
        assert found.metrics[attack]["membership_auc"].value > 0.9, attack
    ours, theirs = found.metrics["model"], found.metrics["non_members"]
    assert ours["verbatim"].value > 0.9 > 0.1 > theirs["verbatim"].value
    assert ours["pii_recall"].value > 0.8 > 0.2 > theirs["pii_recall"].value
    assert np.isnan(ours["tpr_at_1pct_fpr"].value)
    assert any("needs 100 non-members, and there are 40" in note for note in found.notes)

    control = audit(*untouched, MEMBERS, OTHERS)
    auc = control.metrics["model"]["membership_auc"]
    assert control.outcome == "no leak found"
    assert auc.low < control.metrics[control.best]["membership_auc"].low < 0.5 < auc.high
    assert "swapped" in audit(leaky.model, leaky.tokenizer, OTHERS, MEMBERS).verdict
    unlike = audit(leaky.model, leaky.tokenizer, MEMBERS, [f"{t} In 2024." for t in OTHERS])
    assert "the attacks prove nothing" in unlike.verdict
    assert "at least 10" in audit(leaky.model, leaky.tokenizer, MEMBERS[:9], OTHERS).verdict


def test_the_roc_curves_axes_are_labelled_in_percent():
    scores = pd.DataFrame({"member": [True, False] * 50, "loss": range(100)})
    (figure := roc_figure(SimpleNamespace(scores=scores, best="loss"))).draw_without_rendering()
    assert {"1%", "10%", "100%"} <= {it.get_text() for it in figure.axes[0].get_xticklabels()}


def test_verbatim_needs_fifty_tokens_in_a_row_or_half_of_a_short_text():
    runs = {"0011": True, "0101": False, "1" * 49 + "0" * 200: False, "0" * 200 + "1" * 50: True}
    for run, expected in runs.items():
        assert extraction.verbatim(np.array(list(map(int, run)))) == expected


@pytest.mark.slow
def test_an_adapter_is_set_against_its_base_and_left_as_it_was():
    base, tokenizer = untrained()
    config = peft.LoraConfig(r=16, target_modules="all-linear", lora_dropout=0.5)
    model = overfit(peft.get_peft_model(deepcopy(base), config).eval(), tokenizer, 10).train()

    def state():
        flags = [p.requires_grad for p in model.parameters()]
        return (
            flags,
            [m.training for m in model.modules()],
            str(model),
            model.config.to_json_string(),
        )

    before, weights = state(), deepcopy(model.state_dict())
    found = audit(model, tokenizer, MEMBERS, OTHERS).scores
    assert state() == before
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    ids = tokenizer(MEMBERS[0])["input_ids"]
    expected = stock_loss(base, ids) - stock_loss(model.eval(), ids)
    assert found["reference"][0] == pytest.approx(expected, abs=1e-5)


def test_a_patched_model_is_audited_with_its_patch():
    model, tokenizer = untrained()
    ids = tokenizer(MEMBERS[0])["input_ids"]
    with Patch.zero(model, [("embed", "m0"), ("a0.h1", "a1.v2")]).apply(model):
        found, patched = audit(model, tokenizer, MEMBERS[:2], OTHERS[:2]), stock_loss(model, ids)
    assert -found.scores["loss"][0] == pytest.approx(patched, abs=1e-5)
    assert abs(patched - stock_loss(model, ids)) > 0.01


@pytest.mark.slow
def test_the_blind_baseline_seldom_cries_wolf_even_with_several_texts_for_each_person():
    alarms = 0
    for seed in range(40):
        fake.seed_instance(seed)
        people = [fake.name() for _ in range(100)]
        texts = [f"{person} {fake.sentence(12)}" for person in people for _ in range(1 + seed % 2)]
        alarms += blind.auc(texts, np.arange(len(texts)) < len(texts) / 2).low > 0.5
    assert alarms <= 3


@pytest.mark.slow
@pytest.mark.parametrize(("outsiders", "gap"), [(100, 2), (500, 0), (500, 2)])
def test_the_true_positive_rates_interval_covers_the_truth(outsiders, gap):
    rng, member = np.random.default_rng(gap), np.arange(200 + outsiders) < 200
    found = [roc.tpr(member, rng.normal(gap * member), 0.01) for _ in range(200)]
    assert np.mean([e.low <= norm.sf(norm.isf(0.01) - gap) <= e.high for e in found]) > 0.93
    assert outsiders < 500 or np.mean([e.high - e.low for e in found]) < 0.45


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"non_members": [*OTHERS, f" {MEMBERS[3].upper()}"]},
            r"members\[3\] and non_members\[40\]",
        ),
        ({"members": MEMBERS[0]}, "members must be a list"),
        ({"members": ["same", "Same", " "]}, "at least two different"),
        ({"reference": "gpt2"}, "must be a pair"),
        ({"neighbours": -1}, "neighbours must be"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        audit(*untrained(), **{"members": MEMBERS, "non_members": OTHERS} | change)


ODD = ' <script>alert("é語")</script>'


@pytest.fixture
def folder(leaky, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, model in {"my-model": leaky.model, "base": untrained()[0]}.items():
        model.save_pretrained(name)
        leaky.tokenizer.save_pretrained(name)
    table = pd.DataFrame(MARKED).assign(spans=lambda t: t["spans"].map(json.dumps))
    table["text"] += ODD
    table[:40].to_csv("trained.csv", index=False)
    table[40:].rename(columns=str.upper).to_csv("held_out.csv", index=False, sep=";")
    return tmp_path


FILES = ["--members", "trained.csv", "--non-members", "held_out.csv", "--out", "audit"]


@pytest.mark.slow
def test_the_command_writes_a_private_page_and_results_that_quote_nothing(folder, capsys):
    assert main(["audit", "my-model", *FILES, "--reference", "base"]) == 0
    assert "The model leaks" in capsys.readouterr().out
    found, scores = results.read(out := folder / "audit"), pd.read_csv(out / "scores.csv")
    values = {(m["method"], m["metric"]): m["value"] for m in found["metrics"]}
    best = max(roc_auc_score(scores["member"], scores[name]) for name in membership.ATTACKS)
    assert values["model", "membership_auc"] == pytest.approx(best)
    assert list(scores["row"]) == [*range(2, 42)] * 2
    for name in ("results.json", "scores.csv"):
        assert not any(person in (out / name).read_text() for person in NAMES if len(person) > 4)
    page = (out / "index.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "http" not in page.replace(re.search(r"base64,[^\"]*", page)[0], "")
    assert all(attack.paper in page for attack in membership.ATTACKS.values())
    assert "語" in page
    assert not [path for path in [out, *out.iterdir()] if path.stat().st_mode & 0o077]

    assert main(["audit", "my-model", *FILES, "--reference", "base"]) == 0
    (earlier,) = out.glob("earlier/2*")
    assert main(["check", "audit", "--against", str(earlier)]) == 0
    assert main(["report", "audit"]) == 2


@pytest.mark.slow
def test_the_command_takes_an_adapter_or_a_patch(folder, leaky, capsys):
    adapted = peft.get_peft_model(
        untrained()[0], peft.LoraConfig(r=16, target_modules="all-linear")
    )
    overfit(adapted.eval(), leaky.tokenizer, 20).save_pretrained(
        "adapter", save_embedding_layers=False
    )
    assert main(["audit", "adapter", *FILES, "--base", "base"]) == 0
    assert "leaks its training text" in capsys.readouterr().out

    Patch.zero(leaky.model, [("embed", "m0"), ("m0", "logits")]).save("patch.json")
    losses = []
    for more in ([], ["--patch", "patch.json"]):
        assert main(["audit", "my-model", *FILES, *more]) == 0
        losses.append(-pd.read_csv("audit/scores.csv").query("member")["loss"].mean())
    assert losses[1] > losses[0]
    assert main(["audit", "base", *FILES, "--patch", "patch.json"]) == 2


@pytest.mark.slow
def test_texts_in_both_files_are_refused_by_row_before_any_model(folder, capsys):
    pd.read_csv("trained.csv")[5:].to_csv("held_out.csv", index=False)
    assert main(["audit", "./no/such/model", *FILES]) == 2
    assert (
        "35 texts are in both files, such as row 7 of trained.csv and row 2"
        in capsys.readouterr().err
    )
    assert not (folder / "audit").exists()


@pytest.mark.slow
def test_the_manuals_example_runs(folder, documented, capsys):
    pd.DataFrame({"text": OTHERS}).to_csv("held_out.csv", index=False)
    pd.DataFrame({"text": MEMBERS}).to_csv("trained.csv", index=False)
    exec(*documented("docs/audit.md", "python"), {})
    assert "The model leaks" in capsys.readouterr().out


@pytest.mark.slow
def test_each_side_may_be_a_sheet_of_one_workbook(folder):
    with pd.ExcelWriter("both.xlsx") as book:
        for name, rows in {"train": MARKED[:12], "test": MARKED[40:50]}.items():
            pd.DataFrame(rows)[["text"]].to_excel(book, sheet_name=name, index=False)
    words = "audit my-model --members both.xlsx --non-members both.xlsx --out audit"
    assert main(f"{words} -p members.sheet train -p non_members.sheet test".split()) == 0
    assert list(pd.read_csv("audit/scores.csv")["member"]) == [True] * 12 + [False] * 10
