"""The cheapest counterfactual of a linear model or a tree ensemble, with a proof.

`Search` runs first. An integer program then asks HiGHS for anything cheaper: it finds the optimum,
or shows that the search already has, or that no counterfactual exists. The integer-programming view
is that of Ustun, Spangher and Liu (2019) for linear models, and of Parmentier and Vidal (2021) for
trees. `white_box` reads the model, `menu` lists what may change, and `formulation`
writes the program.
"""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from privlab.counterfactuals.batching import Batch, Steps, Task
from privlab.counterfactuals.explanation import PROOF_TOLERANCE
from privlab.counterfactuals.feature_space import Array
from privlab.counterfactuals.formulation import Formulation
from privlab.counterfactuals.menu import Menu, TooLarge
from privlab.counterfactuals.postprocessing import choose
from privlab.counterfactuals.search import Search
from privlab.counterfactuals.segments import Line, line_of
from privlab.counterfactuals.white_box import WhiteBox
from privlab.errors import require_numbers

NONE_EXISTS = "the solver proved that no permitted row gets the target outcome"


@dataclass(frozen=True)
class Exact:
    """`time_limit` is in seconds, for each query. The first row is the one that is proved."""

    time_limit: float = 10.0
    diversity: float = 1.0

    def __post_init__(self) -> None:
        require_numbers({"time_limit": (1e-3, np.inf)}, time_limit=self.time_limit)

    def solve(self, batch: Batch) -> None:
        model = WhiteBox(batch)
        lines = {j: line_of(model, batch, j) for j in np.flatnonzero(batch.space.numeric).tolist()}
        batch.run(partial(self._search, model, batch, lines))

    def _search(
        self, model: WhiteBox, batch: Batch, lines: dict[int, Line], task: Task
    ) -> Steps[Array]:
        task.budget -= (kept := min(task.remaining, 20))  # to check the solver's rows
        rows = yield from Search(self.diversity).search(task)
        task.budget += kept
        if not np.isnan(task.bound):  # every cheaper row has been tried
            return rows
        best = float(task.cost(rows).min(initial=np.inf))
        deadline = time.monotonic() + self.time_limit
        bound = least = 0.0
        try:
            menu = Menu(model, batch, lines, task, best)
            bound = menu.beyond()
            for least, support in menu.supports(best):
                most = best - PROOF_TOLERANCE / 2
                if least > most or (segments := menu.within(support, most - least)) is None:
                    continue
                row, proved = Formulation(menu, segments, most, deadline).solve(deadline)
                bound = min(bound, max(proved, least))
                if row is not None and (yield from task.score(row))[0] > 0:
                    rows, best = np.vstack([row, rows]), min(best, float(task.cost(row)[0]))
        except TooLarge:
            bound = min(bound, least)
        task.bound = min(bound, best)
        if np.isinf(task.bound):
            task.shortfall = NONE_EXISTS
        return choose(task, rows, self.diversity)
