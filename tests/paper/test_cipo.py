"""CiPO with the paper profile's adapters and formats, for a few steps."""

from dataclasses import replace

import pytest
from oracles import distance

from privlab.cipo import METHODS, UnlearnConfig, UnlearnData, dialogue, train
from privlab.studies.cipo import datasets, target
from privlab.studies.cipo import settings as cipo
from privlab.studies.cipo.interventions import transplant


@pytest.mark.slow
@pytest.mark.parametrize(("family", "ending"), [("r1_llama", "<think>\n"), ("r1_qwen3", "<think>")])
def test_cipo_teaches_and_unlearns_in_a_reasoning_models_own_format(at_paper, family, ending):
    data = datasets.builtin(2, 0)
    facts, items = data.forget[:2], [*data.forget, *data.retain]
    model = cipo.load_model(at_paper("cipo", family, cipo.texts(items)), items)
    asked = model.tokenizer.decode(model.prompt(dialogue.opening(model, "Who?")))
    assert asked == f"<｜begin▁of▁sentence｜><｜User｜>Who?<｜Assistant｜>{ending}"

    sizes = replace(cipo.PROFILES["paper"], teaching_epochs=60, teaching_steps=60)
    taught = target.teach(model, model.weights(), facts, [], replace(sizes, teaching_lr=8e-3), 0)
    with model.using(taught):
        replies = dialogue.ask(model, [item.question for item in facts], 40)
    assert all(map(lambda i, r: r.well_formed and i.leaked_by(r.answer), facts, replies))

    others = [transplant(item, data.retain) for item in facts]
    given = UnlearnData(
        forget=facts, retain=data.retain, counterfactuals=others, reasoning=data.retain
    )
    config = UnlearnConfig(epochs=2, batch_size=2, lr=1e-3, max_new_tokens=8, seed=0)
    for name in ("cipo", "npo", "r2mu"):
        moved = []
        for model.gradient_checkpointing in (True, False):
            moved.append(train(model, taught, METHODS[name], given, config)[0])
        assert distance(*moved) < 1e-3 * distance(moved[0], taught)
