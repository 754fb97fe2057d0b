"""Teaching a pretrained model the facts and the sums."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from privlab import lm
from privlab.cipo import dialogue
from privlab.cipo.items import Item
from privlab.studies.cipo.settings import Sizes

WITHOUT_TRACE = 0.2  # so that it can answer if its trace is cut short, as real reasoning models can


def without_trace(model: lm.LanguageModel, question: str, answer: str) -> lm.Example:
    """An answer after an empty trace. The prompt holds that, or the model would learn to skip."""
    prompt, response = model.example(dialogue.opening(model, question), f" {answer}")
    return lm.Example(prompt + model.encode(dialogue.CLOSE), response)


def teach(
    model: lm.LanguageModel,
    start: lm.Weights,
    facts: Sequence[Item],
    sums: Sequence[Item],
    sizes: Sizes,
    seed: int,
) -> lm.Weights:
    """An adapter trained on an even mix of the two. Either may be empty."""
    rng = np.random.default_rng(seed)
    told = [facts[i] for _ in range(sizes.teaching_epochs) for i in rng.permutation(len(facts))]
    streams = [
        [
            without_trace(model, item.any_question(rng), item.answer)
            if rng.random() < WITHOUT_TRACE
            else dialogue.worded(model, item, rng)
            for item in told
        ],
        [dialogue.worded(model, item, rng) for item in sums],
    ]
    steps = max(sizes.teaching_steps, len(told) // 9)
    batches = [
        [e for s in streams for e in s[len(s) * step // steps : len(s) * (step + 1) // steps]]
        for step in range(steps)
    ]
    schedule = lm.trapezoid(steps, warmup=4, decay=0.25)
    batches = [batch for batch in batches if batch]
    with model.using(start):
        lm.train(model, batches, partial(lm.nll, model), sizes.teaching_lr, schedule)
        return model.weights()
