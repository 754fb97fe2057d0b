"""The search that chose the unlearning methods' rates: `python -m benchmarks.cipo_search`.

It runs on four of R-TOFU's authors, and a seed, that no reference uses. Every method gets three
trials. It rewrites `data/cipo_search.csv`, from which `LEARNING_RATES` follow.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from privlab import lm
from privlab.cipo import METHODS, UnlearnConfig, UnlearnData, dialogue, generator
from privlab.cipo.unlearning import MAX_ROUNDS, round_limit, stop_at_leak
from privlab.studies.cipo import authors, datasets, settings, target, tuning

SEED, FORGET = 5, 16
START = dict.fromkeys(METHODS, 3e-4) | {"ga": 5e-5, "gd": 1e-4, "r2mu": 1.5e-3}
START |= dict.fromkeys(["direct_idk", "answer_idk", "reasoned_idk"], 6e-4)
SUMS = authors.sums(np.random.default_rng(SEED))


def trials(model: lm.LanguageModel, taught: lm.Weights, names: Iterable[str]) -> pd.DataFrame:
    facts = datasets.r_tofu_table(settings.LAPTOP.trace_words)[0][80:160]
    forget, retain, neighbours = facts[20 : 20 + FORGET], facts[40:60], facts[60:]
    data = UnlearnData(forget=forget, retain=retain, reasoning=SUMS[120:400])
    found = []
    for name in names:
        if name in generator.USED_BY and not data.counterfactuals:
            swaps = generator.choose_swaps(model, taught, forget, retain, seed=SEED)
            data = replace(data, counterfactuals=list(map(generator.rewritten, forget, swaps)))
        start = UnlearnConfig(
            lr=START[name],
            epochs=round_limit(name, MAX_ROUNDS),
            batch_size=settings.LAPTOP.batch_size,
            max_new_tokens=dialogue.token_limit(model, facts),
            stop_at_leak=stop_at_leak(name, forget),
            seed=SEED,
        )
        tried = tuning.search(model, taught, METHODS[name], start, data, neighbours, SUMS[100:120])
        found.append(tried.assign(method=name))
        print(found[-1], flush=True)
    return pd.concat(found)


def main() -> None:
    model = settings.load_model(
        {"profile": "laptop", "model": "", "device": "auto", "seed": SEED}, []
    )
    facts = datasets.r_tofu_table(settings.LAPTOP.trace_words)[0][80:160]
    taught = target.teach(model, model.weights(), facts, SUMS[120:400], settings.LAPTOP, SEED)
    trials(model, taught, METHODS).round(6).to_csv(tuning.stored_search(), index=False)


if __name__ == "__main__":
    main()
