"""The public call, as a user sees it."""

import gc
import json
import re
from copy import deepcopy
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType

import numpy as np
import pandas as pd
import peft
import pytest
import torch
import transformers
from opacus.accountants import PRVAccountant
from torch.optim.optimizer import register_optimizer_step_pre_hook

from privlab import lm, privmedchat
from privlab.dp import accounting
from privlab.dp.randomness import Randomness
from privlab.errors import InputError
from privlab.lm import encoders
from privlab.privmedchat import dp_sgd, pairs, pipeline, units
from privlab.privmedchat.records import Exchange
from privlab.studies.privmedchat import clinic, settings

pytestmark = pytest.mark.filterwarnings("ignore:.*(tie_word_embeddings|fan_in_fan_out)")

ROOT = Path(__file__).parents[2]
PAIRS = [tuple(record[0]) for record in clinic.consultations(12, np.random.default_rng(0))]
FRAME = pd.DataFrame(PAIRS, columns=["patient", "doctor"])
PEOPLE = [f"p{n // 3}" for n in range(12)]
PUBLIC = pairs.public_prompts(64, np.random.default_rng(0))
TEMPLATE = (
    "{% for turn in messages %}[{{ turn.role }}]\n{{ turn.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}[assistant]\n{% endif %}"
)


def stock(architecture="gpt2", **config):
    llm = lm.tiny(settings.public_texts(), 0, architecture, **config)
    return llm.export(), llm.tokenizer


@pytest.fixture(scope="module")
def tiny():
    return stock()


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    """The call, with a few short steps and a tiny embedder."""
    embedder, _ = encoders.untrained(settings.public_texts(), 0)
    for part in (embedder.network, embedder.tokenizer):
        part.save_pretrained(tmp_path_factory.getbasetemp() / "embedder")
    return partial(
        privmedchat.train,
        epsilon=7,
        sft_config={"batch_size": 6, "steps": 3},
        reward_config={"batch_size": 9, "steps": 2},
        ppo_config={"batch_size": 3, "steps": 4, "rollouts": 2},
        max_new_tokens=20,
        non_expert_records=4,
        drafts=2,
        public_prompts=PUBLIC,
        embedder=str(tmp_path_factory.getbasetemp() / "embedder"),
    )


@pytest.fixture
def fixed_noise(monkeypatch):
    """Skips the seconds that calibration takes."""
    monkeypatch.setattr(pipeline, "Budget", partial(dp_sgd.Budget, calibrate=lambda *_: 1.0))


@pytest.fixture
def updates():
    """The gradient that each update of any optimiser is given, seen from outside our code."""
    seen = []

    def note(optimiser, *_):
        groups = optimiser.param_groups
        if isinstance(optimiser, torch.optim.SGD | torch.optim.Adam) and groups[0]["lr"]:
            seen.append(torch.cat([p.grad.flatten() for g in groups for p in g["params"]]))

    with register_optimizer_step_pre_hook(note):
        yield seen


def logits(model):
    return model(torch.tensor([[5, 60, 700, 8]])).logits.detach().double()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stop_after", "form", "epsilon"),
    [("sft", "light", 1), ("reward", "lora", 3), ("ppo", "light", 7)],
)
def test_every_update_is_in_the_ledger_and_they_cost_the_budget(
    train, tiny, updates, stop_after, form, epsilon
):
    stages = train(*tiny, PAIRS, epsilon=epsilon, stop_after=stop_after, form=form)
    expected = {"sft": (6 / 12, 3), "reward": (9 / 12, 2), "ppo": (3 / 12, 4)}
    names = list(expected)[: list(expected).index(stop_after) + 1]
    assert list(stages) == names
    for count, name in enumerate(names, 1):
        assert list(stages[name].ledger.stages) == names[:count] + ["selection"] * (name == "ppo")
    ledger = stages[stop_after].ledger
    trained = [ledger.stages[name] for name in names]
    assert [stage[1:] for stage in trained] == [expected[name] for name in names]

    each_step = [stage for stage in trained for _ in range(stage.steps)]
    for gradient, (sigma, q, _) in zip(updates, each_step, strict=True):
        assert gradient.std() * q * 12 == pytest.approx(sigma, rel=0.1)
    opacus = PRVAccountant()
    opacus.history = list(ledger.stages.values())
    assert opacus.get_epsilon(1e-5) == pytest.approx(epsilon, rel=0.03)
    assert 0.98 * epsilon < ledger.epsilon() <= epsilon


@pytest.mark.slow
@pytest.mark.parametrize("form", ["light", "lora"])
def test_no_person_moves_any_stage_by_more_than_the_clip(train, tiny, updates, form, monkeypatch):
    """Each update is replaced by a fixed one, as the proof takes earlier outputs to be given."""
    monkeypatch.setattr(pipeline, "Budget", partial(dp_sgd.Budget, calibrate=lambda *_: 0))
    monkeypatch.setattr(pairs, "MIN_WORDS", 0)
    monkeypatch.setattr(pairs, "TOO_SIMILAR", 2)

    def fixed(optimiser, *_):
        random = torch.Generator().manual_seed(0)
        for p in (p for group in optimiser.param_groups for p in group["params"]):
            p.grad = torch.randn(p.shape, generator=random).to(p) / 100

    def sums(table):
        everyone = {"batch_size": 99, "steps": 2}
        how = {"sft_config": everyone, "reward_config": everyone | {"lr": 0.05}}
        how |= {"ppo_config": everyone | {"rollouts": 3}, "non_expert_records": 99}
        updates.clear()
        with register_optimizer_step_pre_hook(fixed):
            train(*tiny, table, unit="who", form=form, seed=0, **how)
        return [gradient * table["who"].nunique() for gradient in updates]

    whole = sums(table := FRAME.assign(who=PEOPLE))
    rests = [sums(table[table["who"] != person]) for person in ("p0", "p2")]
    moves = torch.tensor([[(a - b).norm() for a, b in zip(whole, r, strict=True)] for r in rests])
    assert moves.shape == (2, 6)
    assert moves.max() <= 1 + 1e-4
    assert moves.view(2, 3, 2).amax(dim=(0, 2)).min() > 0.99, "a stage clipped nothing"


@pytest.mark.slow
@pytest.mark.usefixtures("fixed_noise")
@pytest.mark.parametrize(
    ("form", "prompts"), [("light", "private"), ("lora", "private"), ("light", "public")]
)
def test_records_that_no_step_samples_leave_no_trace(train, tiny, form, prompts, monkeypatch):
    monkeypatch.setattr(Randomness, "poisson_sample", lambda *_: [])
    others = [record[0] for record in clinic.consultations(12, np.random.default_rng(1))]
    how = {"form": form, "prompts": prompts, "select": False, "seed": 0}
    first, second = (train(*tiny, data, **how) for data in (PAIRS, others))
    for name in ("sft", "ppo"):
        assert torch.equal(logits(first[name].model), logits(second[name].model))
    scores = [stages["reward"].model(*zip(*PAIRS, strict=True)) for stages in (first, second)]
    assert torch.equal(*scores)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["light", "lora"])
def test_a_ppo_that_does_harm_is_undone_by_default(train, tiny, form):
    how = {"form": form, "seed": 0, "ppo_config": {"steps": 4, "lr": 900, "batch_size": 3}}
    how["ppo_config"] |= {"rollouts": 2} if form == "light" else {"lr": 0.5}
    kept, last = (train(*tiny, PAIRS, **how, **more) for more in ({}, {"select": False}))
    assert (kept["ppo"].ppo_kept, last["ppo"].ppo_kept) == (0, 1)
    torch.testing.assert_close(logits(kept["ppo"].model), logits(kept["sft"].model))
    assert not torch.allclose(logits(last["ppo"].model), logits(last["sft"].model), atol=0.1)
    assert "selection" not in last["ppo"].ledger.stages


@pytest.mark.slow
def test_public_prompts_pay_for_a_vote_and_not_for_ppo(train, tiny, tmp_path, monkeypatch):
    friend, asked, generate = lm.tiny(["other words"], 1), [], pairs.Chatbot.generate
    friend.tokenizer.chat_template = TEMPLATE
    friend.save(tmp_path)

    def spy(bot, *given, non_expert=False):
        asked.extend([bot.chat] * non_expert)
        return generate(bot, *given, non_expert=non_expert)

    monkeypatch.setattr(pairs.Chatbot, "generate", spy)
    stages = train(*tiny, PAIRS, prompts="public", non_expert=str(tmp_path), non_expert_records=12)
    assert asked == [True] * 12
    assert list(stages["ppo"].ledger.stages) == ["sft", "votes", "reward", "selection"]
    assert 6.9 < stages["ppo"].ledger.epsilon() <= 7


@pytest.mark.slow
@pytest.mark.usefixtures("fixed_noise")
def test_only_a_seed_repeats_a_run_and_the_ledger_says_so(train, tiny, updates):
    def run(**seed):
        torch.manual_seed(0)
        updates.clear()
        return train(*tiny, PAIRS, **seed)["ppo"].ledger.seeded, torch.stack(
            [u[:99] for u in updates]
        )

    (seeded, first), (_, again), (secret, third), (_, fourth) = (
        run(seed=0),
        run(seed=0),
        run(),
        run(),
    )
    assert (seeded, secret) == (True, False)
    assert torch.equal(first, again)
    assert (third != fourth).all()


@pytest.mark.slow
@pytest.mark.usefixtures("fixed_noise")
def test_what_is_returned_and_saved_holds_no_record(train, tiny, tmp_path):
    stages = train(*tiny, [("I am Quetzal, and I cough.", "Rest, Quetzal."), *PAIRS])
    seen, waiting = {}, [stages]
    while waiting:
        if id(it := waiting.pop()) in seen or isinstance(it, type | ModuleType | FunctionType):
            continue
        seen[id(it)] = it
        assert not (isinstance(it, str) and "Quetzal" in it)
        waiting += [*gc.get_referents(it), *(it if isinstance(it, dict) else ())]
        if isinstance(it, torch.nn.Parameter):
            assert it.grad is getattr(it, "grad_sample", None) is getattr(it, "summed_grad", None)
    for name, stage in stages.items():
        stage.save(folder := tmp_path / name)
        assert not [path for path in [folder, *folder.iterdir()] if path.stat().st_mode & 0o077]
        assert not [path for path in folder.iterdir() if b"Quetzal" in path.read_bytes()]
        assert json.loads((folder / accounting.LEDGER_FILE).read_bytes()) == {
            "format": 1,
            "epsilon": stage.ledger.epsilon(),
            "delta": 1e-5,
            "unit": "one element of the list",
            "seeded": False,
            "stages": {name: each._asdict() for name, each in stage.ledger.stages.items()},
        }


@pytest.mark.slow
@pytest.mark.usefixtures("fixed_noise")
@pytest.mark.parametrize(
    ("architecture", "dtype", "adapter", "form"),
    [
        ("gpt2", torch.float32, False, "light"),
        ("llama", torch.bfloat16, False, "lora"),
        ("qwen3", torch.float32, True, "light"),
        ("gpt_neox", torch.float16, False, "light"),
    ],
)
def test_the_callers_things_are_untouched_and_plain_peft_loads_the_result(
    train, tmp_path, architecture, dtype, adapter, form
):
    grouped = {"num_key_value_heads": 2} if architecture in ("llama", "qwen3") else {}
    model, tokenizer = stock(architecture, **grouped)
    if adapter:
        config = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
        model = peft.get_peft_model(model, config)
    model.to(dtype).train()
    tokenizer.chat_template = TEMPLATE if grouped else None
    table = FRAME.assign(who=PEOPLE)

    def state():
        weights = [(n, p.dtype, p.requires_grad, p.tolist()) for n, p in model.named_parameters()]
        modes = [(type(layer), layer.training) for layer in model.modules()]
        return weights, modes, repr(tokenizer), table.to_csv(), torch.get_rng_state().tolist()

    before = state()
    stages = train(model, tokenizer, table, unit="who", form=form)
    assert state() == before

    base = deepcopy(model).float().eval()
    base = base.merge_and_unload() if adapter else base
    for name in ("sft", "ppo"):
        tuned = stages[name].model
        assert not [m for m in tuned.modules() if type(m).__module__.startswith("privlab")]
        assert (tuned.dtype, tuned.training) == (torch.float32, False)
        stages[name].save(tmp_path / name)
        loaded = peft.PeftModel.from_pretrained(deepcopy(base), tmp_path / name)
        expected = logits(tuned)
        torch.testing.assert_close(logits(loaded), expected, atol=2e-3, rtol=0)
        torch.testing.assert_close(logits(tuned.merge_and_unload()), expected, atol=2e-3, rtol=0)
    assert not torch.allclose(logits(stages["sft"].model), expected)


@pytest.mark.slow
@pytest.mark.usefixtures("fixed_noise")
def test_training_reads_the_chat_template(train, monkeypatch):
    (model, tokenizer), read, log_probs = stock(), set(), lm.log_probs
    tokenizer.chat_template = TEMPLATE

    def spy(llm, examples, **how):
        read.update(tokenizer.decode(each.prompt + each.response) for each in examples)
        return log_probs(llm, examples, **how)

    monkeypatch.setattr(lm, "log_probs", spy)
    train(model, tokenizer, PAIRS, stop_after="sft", sft_config={"steps": 1}, max_new_tokens=64)
    for patient, doctor in PAIRS:
        turns = [{"role": "user", "content": patient}, {"role": "assistant", "content": doctor}]
        assert tokenizer.apply_chat_template(turns, tokenize=False) in read


@pytest.mark.slow
@pytest.mark.usefixtures("fixed_noise")
def test_layers_that_mix_rows_are_refused_unless_they_are_left_out(train):
    opt = stock("opt", ffn_dim=128, word_embed_proj_dim=64)
    with pytest.raises(InputError, match=r"no gradient for each record.*lora_within"):
        train(*opt, PAIRS)
    assert list(train(*opt, PAIRS, lora_within="attn")) == ["sft", "reward", "ppo"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"epsilon": float("inf")}, "epsilon must be from"),
        ({"epsilon": None}, "epsilon must be a number"),
        ({"delta": 0}, "delta must be from"),
        ({"delta": 1e-3, "records": PAIRS * 90}, r"1,080 records.*try delta=1e-05"),
        ({"seed": False}, "seed must be a whole number"),
        ({"stop_after": "stf"}, "nearest is 'sft'"),
        ({"prompts": "pubic"}, "nearest is 'public'"),
        ({"select": "no"}, "True or False"),
        ({"sft_config": {"noise": 0}}, "noise must be from"),
        ({"sft_config": {"step": 3}}, "nearest is 'steps'"),
        ({"sft_config": 3}, "is a dict"),
        ({"ppo_config": {"steps": 2.5}}, "steps must be a whole number"),
        ({"ppo_config": {"rollouts": 1}}, "temperature"),
        ({"drafts": 0, "non_expert_records": 0}, "no pairs"),
        ({"public_prompts": "Hello"}, "64 or more"),
        (
            {"public_prompts": [*PUBLIC, f" {PAIRS[3][0]}"]},
            r"public_prompts\[64\] is in the records",
        ),
        ({"records": []}, "two or more"),
        ({"records": "file.csv"}, "a list or a DataFrame"),
        ({"records": ["a text", "another"]}, r"records\[0\] must be"),
        ({"records": [*PAIRS, ("Hello.", " ")]}, r"records\[12\] must be"),
        ({"records": [("p1", *pair) for pair in PAIRS]}, r"records\[0\] must be"),
        ({"records": FRAME.rename(columns={"doctor": "reply"})}, "needs 'patient' and 'doctor'"),
        ({"records": FRAME.mask(PAIRS[4][0] == FRAME)}, "row 4, column 'patient'"),
        ({"records": FRAME.assign(said=FRAME["patient"], patient=PEOPLE)}, "names or ids"),
        ({"unit": "who"}, "unknown column 'who'"),
        ({"model": "gpt2"}, "causal language model"),
        ({"lora_within": "atention"}, "no layer"),
        ({"max_new_tokens": 1000}, "may add up to"),
    ],
)
def test_bad_input_is_refused_before_any_training(train, tiny, updates, given, message):
    with pytest.raises(InputError, match=message):
        train(**{"model": tiny[0], "tokenizer": tiny[1], "records": PAIRS} | given)
    assert not updates


@pytest.mark.parametrize(
    ("data", "column"),
    [
        (FRAME.assign(who=PEOPLE), "who"),
        (FRAME.assign(conversation=PEOPLE), "conversation"),
        (FRAME.assign(who=pd.array([n // 3 for n in range(12)], "Int64")), "who"),
        (FRAME.assign(who=PEOPLE).set_index("who"), "who"),
        (FRAME.set_axis(PEOPLE), "index"),
        (FRAME.assign(who=PEOPLE).to_dict("records"), "who"),
    ],
)
def test_the_unit_is_never_guessed(train, tiny, data, column):
    with pytest.raises(InputError, match=f'could identify a person.* unit="{column}".* unit="row"'):
        train(*tiny, data)
    people, words = units.from_data(data, column)
    assert set(map(frozenset, people)) == {frozenset(PAIRS[n : n + 3]) for n in (0, 3, 6, 9)}
    assert words == f"all rows with the same {column!r}"
    assert len(units.from_data(data, "row")[0]) == 12


def test_each_element_of_a_list_is_one_record():
    chat = [{"role": "user", "content": "g"}, {"role": "assistant", "content": "h"}]
    a, c, e, g = (Exchange(*pair) for pair in ("ab", "cd", "ef", "gh"))
    found = units.from_data([("a", "b"), [["c", "d"], ("e", "f")], chat, ("a", "b")], "")
    assert found == ([(a,), (a,), (c, e), (g,)], "one element of the list")
    table = pd.DataFrame({"messages": [np.array(chat), np.array(chat * 2)]})
    assert units.from_data(table, "") == ([(g,), (g, g)], "one row")


@pytest.mark.parametrize(("records", "delta"), [(2, 1e-5), (10_000, 1e-5), (10_001, 1e-6)])
def test_the_default_delta_is_well_below_one_over_the_records(records, delta):
    assert dp_sgd.checked_delta(None, records, "") == delta


@pytest.mark.slow
def test_the_manuals_example_runs(documented, tmp_path, monkeypatch, capsys):
    """On a tiny model, in place of the one that it would download."""
    example, _ = documented("docs/privmedchat.md", "python")
    lm.tiny(settings.public_texts(), 0, num_hidden_layers=1).save(tmp_path / "tiny")
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    exec(example.replace("distilbert/distilgpt2", "tiny"), namespace := {})
    assert re.search("ε = 7.0 for all rows with the same 'conversation'", capsys.readouterr().out)
    loaded = peft.AutoPeftModelForCausalLM.from_pretrained("private-model")
    torch.testing.assert_close(logits(loaded), logits(namespace["tuned"].model), atol=1e-4, rtol=0)
    assert transformers.AutoTokenizer.from_pretrained("private-model").eos_token == "<|end|>"
