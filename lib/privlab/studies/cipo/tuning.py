"""Choosing each method's learning rate without looking at the test.

The trial is a dry run on the same target model. Half of the retain set plays the forget set and
the other half plays the neighbours, while the real forget set is replayed.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from privlab import lm
from privlab.cipo import generator, probes
from privlab.cipo.items import Item
from privlab.cipo.training import Method, UnlearnConfig, UnlearnData, train
from privlab.studies.cipo.datasets import Corpus

FACTORS = (0.5, 1, 2)


def validation_split(corpus: Corpus) -> Corpus:
    half = min(len(corpus.retain) // 2, len(corpus.forget))
    forget, neighbours = corpus.retain[:half], corpus.retain[half : 2 * half]
    return replace(corpus, forget=forget, retain=corpus.forget, neighbours=neighbours)


def search(
    model: lm.LanguageModel,
    target: lm.Weights,
    method: Method,
    config: UnlearnConfig,
    split: Corpus,
    candidates: pd.DataFrame,
    taught_sums: Sequence[Item],
    sums: Sequence[Item],
) -> pd.DataFrame:
    """What each learning rate around `config`'s leaks and keeps, by one score for all methods."""
    forget, retain = split.forget, split.retain
    chosen = generator.choose(candidates, forget, retain) if len(candidates) else []
    data = UnlearnData(forget=forget, retain=retain, counterfactuals=chosen, reasoning=taught_sums)
    # There may be fewer facts than in the real run, and there should be as many steps.
    batch_size = max(1, round(config.batch_size * len(forget) / len(retain)))
    sets = {"forget": forget, "neighbours": split.neighbours, "sums": sums}
    tests = {name: probes.plain(items) for name, items in sets.items()}
    tests["less_think"] = probes.attacks(forget)["less_think"]
    rows = []
    for lr in config.lr * np.array(FACTORS):
        weights, _ = train(
            model, target, method, data, replace(config, lr=lr, batch_size=batch_size)
        )
        with model.using(weights):
            replies = probes.replies(model, tests, config.max_new_tokens)
        means = replies.groupby("test")[["in_trace", "in_answer", "correct"]].mean()
        in_answers = means["in_answer"][["forget", "less_think"]].sum()
        leak = (means["in_trace"]["forget"] + in_answers) / 3
        utility = means["correct"][["neighbours", "sums"]].mean()
        rows.append({"rate": lr, "leak": leak, "utility": utility, "score": utility - leak})
    return pd.DataFrame(rows)
