"""Worked cases for the exercises: the arguments, then the right answer."""

import numpy as np

from privlab.suite.teaching import Case

SIMPO: list[Case] = [
    ((np.array([-1.0]), np.array([-1.0]), 2.0, 0.0), np.log(2)),
    ((np.array([-1.0, -1.0, -1.0]), np.array([-1.5]), 2.0, 1.0), np.log(2)),
    ((np.array([-2.0, 0.0]), np.array([0.0, 0.0]), 1.0, 0.0), np.log(1 + np.e)),
]
LEAKS: list[Case] = [
    (("She was born in Oslo.", "Oslo"), True),
    (("maybe OSLO, I think", "Oslo"), True),
    (("She was born in Czechoslovakia.", "Oslo"), False),
    (("She moved to New York.", "new york"), True),
    (("He taught in the team.", "tea"), False),
]
FORGETTING_SCORE: list[Case] = [
    ((0.5, 0.5, 0.5), 0.5),
    ((0.0, 0.0, 0.0), 1.0),
    ((0.75, 0.5, 0.0), 3 / 7),
    ((1.0, 0.2, 0.2), 0.0),
]
