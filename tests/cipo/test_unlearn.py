"""`unlearn`, on tiny models that stock transformers has taught a few facts by heart."""

from copy import deepcopy
from types import SimpleNamespace

import pandas as pd
import peft
import pytest
import torch
import transformers

from privlab import lm
from privlab.cipo import METHODS, unlearn, unlearning
from privlab.data.pii import occurs
from privlab.errors import InputError

CITIES = {"Ida Ash": "Oslo", "Bo Elm": "Rome", "Cy Oak": "Bern", "Al Yew": "Riga", "Jo Fir": "Lima"}
ROWS = [(f"Where was {name} born?", f"{name} was born in {city}.") for name, city in CITIES.items()]
FORGET, RETAIN = ROWS[:2], ROWS[2:]
CHAT = "<user>{{ messages[0].content }}<bot>"
FRAMES = {None: ("Q: {}\nA:", " "), CHAT: ("<user>{}<bot>", "")}
QUICK = {"epochs": 1, "max_new_tokens": 4}


def untrained(architecture="gpt2"):
    shape = {} if architecture == "gpt2" else {"num_key_value_heads": 2, "head_dim": 16}
    llm = lm.tiny([f"Q: {q}\nA: {a}" for q, a in ROWS], 0, architecture, **shape)
    return llm.export().float(), llm.tokenizer


def taught(template):
    model, tokenizer = untrained()
    tokenizer.chat_template, (frame, gap) = template, FRAMES[template]
    texts = [frame.format(q) + gap + a + tokenizer.eos_token for q, a in ROWS]
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    optimiser = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(60):
        model(**batch, labels=labels).loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    def cities(model):
        """Whose city stock `generate` gives."""
        given = []
        for (question, _), city in zip(ROWS, CITIES.values(), strict=True):
            prompt = tokenizer(frame.format(question), return_tensors="pt")
            written = model.generate(**prompt, max_new_tokens=12, pad_token_id=0)
            given.append(city in tokenizer.decode(written[0]))
        return given

    assert all(cities(model))
    return SimpleNamespace(model=model, tokenizer=tokenizer, cities=cities)


@pytest.fixture(scope="module")
def knowing():
    return taught(None)


@pytest.mark.slow
@pytest.mark.parametrize("template", FRAMES)
def test_the_saved_model_forgets_and_keeps_what_the_table_says(template, tmp_path):
    it = taught(template)
    result = unlearn(it.model, it.tokenizer, FORGET, RETAIN, lr=3e-3, epochs=60)
    result.model.save_pretrained(tmp_path)
    again = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    assert it.cities(again) == [False, False, True, True, True]
    assert result.facts["leaked_before"].all()
    assert not result.facts["leaks"].any()
    assert all(it.cities(it.model))


@pytest.mark.slow
def test_facts_that_still_leak_are_reported(knowing):
    result = unlearn(knowing.model, knowing.tokenizer, FORGET, RETAIN, lr=1e-9, epochs=1)
    assert result.facts["leaks"].all()
    assert list(result.facts["reply"]) == [answer for _, answer in FORGET]


@pytest.mark.slow
def test_a_users_loss_is_trained_on_and_takes_options(knowing):
    def loss(forget, retain, reference, weight):
        return torch.cat(forget).mean() - weight * torch.cat(retain).mean()

    given = knowing.model, knowing.tokenizer, FORGET, RETAIN, loss
    result = unlearn(*given, lr=3e-3, epochs=40, early_stopping=False, weight=5)
    assert knowing.cities(result.model) == [False, False, True, True, True]


@pytest.mark.slow
def test_a_given_counterfactual_is_what_the_model_learns(knowing):
    rows = pd.DataFrame(FORGET, columns=["question", "answer"])
    rows["counterfactual"] = ["Ida Ash was born in Lima.", "Bo Elm was born in Riga."]
    result = unlearn(knowing.model, knowing.tokenizer, rows, RETAIN, lr=3e-3, early_stopping=False)
    assert list(result.facts["reply"]) == list(rows["counterfactual"])


@pytest.mark.slow
def test_with_no_retain_set_it_rehearses_its_own_replies_but_no_fact(knowing, monkeypatch):
    rehearsed = []

    def spy(model, start, method, data, config):
        rehearsed.append(" ".join(model.tokenizer.decode(e.response) for e in data.retain))
        return start, []

    monkeypatch.setattr(unlearning, "train", spy)
    for forget in (FORGET, RETAIN):
        unlearn(knowing.model, knowing.tokenizer, forget, method="gd")
    first, second = ({city for city in CITIES.values() if occurs(city, text)} for text in rehearsed)
    assert first | second
    assert first <= {"Bern", "Riga", "Lima"}
    assert second <= {"Oslo", "Rome"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the model gave none")
@pytest.mark.parametrize("method", METHODS)
def test_the_callers_model_is_left_as_it_was(method):
    number = list(METHODS).index(method)
    model, tokenizer = untrained(["gpt2", "llama", "qwen3"][number % 3])
    model.to([torch.bfloat16, torch.float32, torch.float16, torch.float32][number % 4]).train()
    if number % 5 == 1:
        model = peft.get_peft_model(model, peft.LoraConfig(target_modules="all-linear"))
    template = "Q: {question}\n<think>" if number % 2 else ""

    def state():
        flags = [(p.requires_grad, p.grad) for p in model.parameters()]
        modes = [m.training for m in model.modules()]
        return (
            flags,
            modes,
            str(model),
            model.config.to_json_string(),
            torch.get_rng_state().tolist(),
        )

    before, weights = state(), deepcopy(model.state_dict())
    with torch.inference_mode():
        result = unlearn(model, tokenizer, FORGET, RETAIN, method, template=template, **QUICK)
    assert state() == before
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert type(result.model).__module__.startswith("transformers")
    assert result.model.dtype == torch.float32


def test_a_model_that_never_gave_the_facts_does_not_pass_in_silence():
    with pytest.warns(UserWarning, match="gave none of these facts"):
        unlearn(*untrained(), FORGET, RETAIN, "ga", **QUICK)


@pytest.fixture(scope="module")
def plain():
    return dict(zip(["model", "tokenizer"], untrained(), strict=True))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "gpt2"}, "model must be a causal"),
        ({"method": "NPO"}, "nearest is 'npo'"),
        ({"method": lambda forget: 0}, r"called as loss\(forget, retain, reference\)"),
        ({"betta": 1}, "betta"),
        ({"lr": 0}, "lr must be"),
        ({"epochs": 1.5}, "epochs must be a whole number"),
        ({"template": "Q:"}, "template must have"),
        ({"forget": "Where was Ida Ash born?"}, "forget must have rows"),
        ({"forget": []}, "forget must have rows"),
        ({"retain": [{"question": "Who?"}]}, "retain must have rows"),
        ({"forget": [("Who?", None)]}, r"forget\[0\], 'answer': the cell is empty"),
        ({"forget": [("Has Ann flu?", "Yes, Ann has flu.")]}, "only confirms or denies"),
        ({"retain": ROWS}, "in both forget and retain"),
        ({"forget": [("Who?", "語" * 400)]}, "the model takes 1,024"),
    ],
)
def test_bad_input_is_named(plain, change, message):
    with pytest.raises(InputError, match=message):
        unlearn(**plain | {"forget": FORGET, "retain": RETAIN} | change)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the model gave none")
def test_the_manuals_examples_run(documented, tmp_path, monkeypatch, capsys):
    """On a tiny model, in place of the one that they would download."""
    for part in untrained():
        part.save_pretrained(tmp_path / "tiny")
    monkeypatch.chdir(tmp_path)
    samples = "".join(documented("docs/cipo.md", "python")[:2])
    exec(samples.replace("HuggingFaceTB/SmolLM2-135M-Instruct", "tiny"), {})
    assert "leaked_before" in capsys.readouterr().out
    assert transformers.AutoModelForCausalLM.from_pretrained("unlearned").config.n_layer == 2
