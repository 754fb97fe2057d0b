"""What `Explainer.explain` returns, and the ways to read it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from privlab.counterfactuals import wording
from privlab.counterfactuals.feature_space import Array, Space, by_feature
from privlab.counterfactuals.model import ClassGoal, Goal
from privlab.counterfactuals.plausibility import plausibility
from privlab.errors import InputError, unknown

MAX_SHOWN = 20  # queries, in a display
PROOF_TOLERANCE = 1e-5  # of a cost


class Option(NamedTuple):
    """One counterfactual."""

    query: Array
    row: Array
    action: Array
    score: float
    cost: float
    plausibility: float = np.nan


@dataclass
class Outcome:
    """One query's result."""

    reason: str
    goal: Goal | None = None
    aim: float | None = None
    bound: float = np.nan
    needed: bool = True
    options: list[Option] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class Explanation:
    """It displays as changes only, and holds no training row.

    `rows` has `query`, the features, `score`, `cost` and `plausibility`. `status` has `query`,
    `found`, `reason`, `aim`, `lower_bound` and `optimal`.
    """

    rows: pd.DataFrame
    status: pd.DataFrame
    _queries: pd.DataFrame
    _outcomes: list[Outcome]
    _features: list[Any]  # in which a one-hot group is one
    _changes: list[list[wording.Change]]  # for each row

    def _owners(self) -> pd.Index:
        return self._queries.index.to_flat_index().repeat(
            [len(it.options) for it in self._outcomes]
        )

    @property
    def changes(self) -> pd.DataFrame:
        """A line for each change, as text. `row` is its counterfactual's label in `rows`."""
        each = enumerate(zip(self._owners(), self._changes, strict=True))
        lines = [(query, row, *change) for row, (query, own) in each for change in own]
        return pd.DataFrame(lines, columns=["query", "row", "feature", "from", "to", "follows"])

    def sentences(self, names: Mapping[Any, str] | None = None, outcome: str = "") -> pd.Series:
        """A sentence for each of `rows`, addressed to its subject.

        Args:
            names: What to call features, such as {"dti": "debt ratio"}.
            outcome: How it starts, such as "Your loan would have been approved".
        """
        for name in by_feature("names", names).keys() - {*self._features}:
            raise unknown("feature", name, self._features)
        starts = [
            f"The decision would have been “{wording.written(it.goal.label)}”"
            if isinstance(it.goal, ClassGoal)
            else f"The prediction would have been {float(f'{option.score:.6g}'):,.12g}"
            for it in self._outcomes
            for option in it.options
        ]
        each = zip(self._changes, starts, strict=True)
        made = [wording.sentence(row, outcome or start, names or {}) for row, start in each]
        return pd.Series(made, dtype=str, name="sentence")

    def local_importance(self) -> pd.DataFrame:
        """For each query that has rows, the share of them that act on each feature."""
        acted = [{it.feature for it in row if not it.follows} for row in self._changes]
        by_row = pd.DataFrame(
            [[name in own for name in self._features] for own in acted],
            self._owners().rename("query"),
            pd.Index(self._features, tupleize_cols=False),
            dtype=float,
        )
        return by_row.groupby(level=0, sort=False).mean()

    def global_importance(self) -> pd.Series:
        """The mean of the local importances, greatest first."""
        means = self.local_importance().mean().rename("importance")
        return means.sort_values(ascending=False, kind="stable")

    def cost_by_group(self, groups: Any) -> pd.DataFrame:
        """For each group, how many found recourse, and what their cheapest row costs.

        Args:
            groups: A column of the queries, which the model need not see, or a value for each.
        """
        if pd.api.types.is_hashable(groups) and not pd.api.types.is_list_like(groups):
            if groups not in self._queries:
                raise unknown("column", groups, self._queries.columns)
            groups = self._queries[groups]
        if isinstance(groups, pd.Series) and self._queries.index.isin(groups.index).all():
            groups = groups.loc[self._queries.index]
        elif isinstance(groups, pd.Series) or len(groups) != len(self._queries):
            raise InputError("groups must have a value for each query, and a Series their labels")
        costs = [it.options[0].cost if it.options else np.nan for it in self._outcomes]
        needed = np.array([it.needed for it in self._outcomes], dtype=bool)
        keys = pd.Index(list(groups), name=getattr(groups, "name", None) or "group")
        grouped = pd.Series(costs, keys, float)[needed].groupby(level=0, dropna=False)
        return pd.DataFrame(
            {
                "queries": grouped.size(),
                "with_recourse": grouped.count() / grouped.size(),
                "mean_cost": grouped.mean(),
                "standard_error": grouped.sem(),
                "median_cost": grouped.median(),
            }
        )

    def _lines(self) -> list[list[str]]:
        """Of the display: the query, what changes, and the last three columns of `rows`."""
        shown = self._outcomes[:MAX_SHOWN]
        changes, lines = iter(self._changes), []
        for label, outcome in zip(self._queries.index, shown, strict=False):
            own = []
            for option in outcome.options:
                parts = (
                    f"{'so ' * it.follows}{it.feature}: {it.old} → {it.new}" for it in next(changes)
                )
                numbers = ("–" if np.isnan(it) else f"{it:,.2f}" for it in option[-3:])
                own.append(["; ".join(parts), *numbers])
            own += [[f"– {outcome.reason}", "", "", ""]] * bool(outcome.reason)
            lines += [["" if i else str(label), *line] for i, line in enumerate(own)]
        if more := len(self._outcomes) - len(shown):
            lines.append(["…", f"and {more:,} more queries: see .changes", "", "", ""])
        return [["query", "changes", "score", "cost", "plausibility"], *lines]

    def __repr__(self) -> str:
        lines = self._lines()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            each = (f'<{tag} style="text-align:left">{escape(it)}</{tag}>' for it in cells)
            return f"<tr>{''.join(each)}</tr>"

        head, *lines = self._lines()
        body = "".join(row(line, "td") for line in lines)
        return (
            f'<table class="dataframe tex2jax_ignore mathjax_ignore"><thead>{row(head, "th")}'
            f"</thead><tbody>{body}</tbody></table>"
        )


def assemble(
    space: Space, real: Array, queries: pd.DataFrame, outcomes: list[Outcome]
) -> Explanation:
    def unused(name: str) -> str:
        return unused(name + "_") if name in space.columns else name

    labels = queries.index.to_flat_index()
    found = np.array([len(it.options) for it in outcomes], int)
    options = [option for it in outcomes for option in it.options]
    before, after, actions = (
        np.array([option[part] for option in options], dtype=float).reshape(-1, len(space.names))
        for part in range(3)
    )
    typical = iter(plausibility(space, after, real).tolist())
    for it in outcomes:
        it.options = [option._replace(plausibility=next(typical)) for option in it.options]
    rows = space.decode(after)
    rows.insert(0, unused("query"), labels.repeat(found))
    for name in ("score", "cost", "plausibility"):
        values = [getattr(option, name) for it in outcomes for option in it.options]
        rows[unused(name)] = np.array(values, dtype=float)
    least = np.array([it.options[0].cost if it.options else np.nan for it in outcomes], dtype=float)
    bounds = np.array([it.bound for it in outcomes], dtype=float)
    optimal = least <= bounds + PROOF_TOLERANCE
    status = {
        "query": labels,
        "found": found,
        "reason": [it.reason for it in outcomes],
        "aim": np.array([it.aim for it in outcomes], dtype=float),
        "lower_bound": np.where(optimal, least, bounds),
        "optimal": optimal,
    }
    features = [wording.feature_name(space, j) for j in range(len(space.names))]
    changes = wording.changes(space, before, after, actions)
    return Explanation(rows, pd.DataFrame(status), queries, outcomes, features, changes)
