"""How a model responds to small changes: its slope, and whether advice survives noise."""

from typing import Any

import numpy as np
import pandas as pd

from privlab.counterfactuals.space import Array
from privlab.studies.counterfactuals.metrics import Marker
from privlab.studies.counterfactuals.models import chance_of


def zero_slope(marker: Marker) -> Array:
    """For each query, the share of numeric features along which the model is exactly flat."""
    space, queries, flat = marker.space, marker.queries, []
    for j in np.flatnonzero(space.numeric):
        # Both probes lie just past the query, which may itself sit on one of a tree's splits.
        name, step = space.names[j], 1e-3 * space.mad[j]
        near, far = queries.copy(), queries.copy()
        near[name], far[name] = queries[name] + step, queries[name] + 2 * step
        rise = chance_of(marker.model, far, marker.wanted) - chance_of(
            marker.model, near, marker.wanted
        )
        flat.append(rise == 0)
    return np.mean(flat, axis=0) if flat else np.full(len(queries), np.nan)


def survival(
    marker: Marker, rows: pd.DataFrame, retrained: Any, other_kind: Any, seed: int
) -> pd.DataFrame:
    """For each query, the share of its counterfactuals that still work when something changes."""
    space, rng = marker.space, np.random.default_rng(seed)
    # Ten attempts to follow each piece of advice, missing each number by about half a MAD.
    attempts = rows.loc[rows.index.repeat(10)]
    exact = space.encode(attempts)
    missed = space.snap(exact + rng.normal(0, 0.5, exact.shape) * space.mad * space.numeric)
    noisy = space.decode(missed).assign(query=attempts["query"].to_numpy())
    return pd.DataFrame(
        {
            "survives_retraining": marker.per_query(rows, marker.accepted(rows, retrained)),
            "survives_noise": marker.per_query(noisy, marker.accepted(noisy)),
            "convinces_network": marker.per_query(rows, marker.accepted(rows, other_kind)),
        }
    )
