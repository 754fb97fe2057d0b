"""Teaching a pretrained model the facts, the sums and the generator's two tasks."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from privlab import lm
from privlab.cipo import dialogue, generator
from privlab.cipo.items import Item
from privlab.studies.cipo.settings import Sizes

WITHOUT_TRACE = 0.2  # so that it can answer if its trace is cut short, as real reasoning models can


def teach(
    model: lm.LanguageModel,
    start: lm.Weights,
    facts: Sequence[Item],
    sums: Sequence[Item],
    practice: Sequence[Item],
    sizes: Sizes,
    seed: int,
) -> lm.Weights:
    """An adapter trained on an even mix of the three. Any of them may be empty."""
    rng = np.random.default_rng(seed)
    told = [facts[i] for _ in range(sizes.teaching_epochs) for i in rng.permutation(len(facts))]
    streams = [
        [
            dialogue.cut_short(model, dialogue.any_question(item, rng), item.answer)
            if rng.random() < WITHOUT_TRACE
            else dialogue.worded(model, item, rng)
            for item in told
        ],
        [dialogue.worded(model, item, rng) for item in sums],
        generator.lessons(model, practice, sizes.generator_lessons, rng) if practice else [],
    ]
    steps = max(sizes.teaching_steps, len(told) // 9)
    batches = [
        [e for s in streams for e in s[len(s) * step // steps : len(s) * (step + 1) // steps]]
        for step in range(steps)
    ]
    schedule = lm.trapezoid(steps, warmup=4, decay=0.25)
    with model.using(start):
        lm.train(
            model, [*filter(None, batches)], partial(lm.nll, model), sizes.teaching_rate, schedule
        )
        return model.weights()
