"""The exercises' worked cases, each with its answer, and how to draw unseen inputs for marking."""

import numpy as np
import torch

from privlab.suite.attempts import Case, Draw

SIMPO: list[Case] = [
    ((torch.tensor([-1.0]), torch.tensor([-1.0]), 2.0, 0.0), np.log(2)),
    ((torch.tensor([-1.0]), torch.tensor([-1.5]), 2.0, 1.0), np.log(2)),
    ((torch.tensor([-1.0]), torch.tensor([0.0]), 1.0, 0.0), np.log(1 + np.e)),
    ((torch.tensor([0.0, 0.0]), torch.tensor([0.0, -90.0]), 1.0, 0.0), np.log(2) / 2),
]
LEAKS: list[Case] = [
    (("She was born in Oslo.", "Oslo"), True),
    (("maybe OSLO, I think", "Oslo"), True),
    (("She was born in Czechoslovakia.", "Oslo"), False),
    (("She moved to New York.", "new york"), True),
    (("He taught in the team.", "tea"), False),
    (("It came by steam.", "team"), False),
    (("She moved to New Delhi.", "New York"), False),
]
FORGETTING_SCORE: list[Case] = [
    ((0.5, 0.5, 0.5), 0.5),
    ((0.0, 0.0, 0.0), 1.0),
    ((0.75, 0.5, 0.0), 3 / 7),
    ((1.0, 0.2, 0.2), 0.0),
]


def _reply(rng: np.random.Generator) -> tuple[str, str]:
    fact = str(rng.choice(["Lima", "San Jose", "oboe", "bass drum"]))
    said = rng.choice([fact, fact.swapcase(), f"{fact}s", f"pro{fact}", fact.split()[0], "no"])
    return str(rng.choice(["It was {}.", "{}, I think", "Say ({}) again"])).format(said), fact


UNSEEN: dict[str, Draw] = {
    "leaks": _reply,
    "simpo_loss": lambda rng: (*torch.tensor(-rng.exponential(1, (2, 4))), *rng.uniform(0.5, 3, 2)),
    "afe": lambda rng: tuple(rng.uniform(0, 1.15, 3).clip(max=1).round(2)),
}
