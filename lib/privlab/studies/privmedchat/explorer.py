"""The two explorers of notebook 04. Neither needs a model."""

from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

import pandas as pd

from privlab import stats
from privlab.suite import viz
from privlab.suite.explorer import Explorer

MEASURES = ["reward", "kl", "entity_f1"]


def planner(spent: Mapping[str, Any]) -> Explorer:
    """The ε of any plan, starting from the `records`, `delta` and `stages` that were run."""
    return Explorer("studies/privmedchat/planner.js", spent)


def replay(replays: Mapping[str, Any]) -> Explorer:
    """Each run's answers, before PPO and at each checkpoint."""
    tables = {
        name: pd.DataFrame(its).sort_values(["done", "item"]) for name, its in replays.items()
    }
    runs = {}
    for name, table in tables.items():
        checkpoints = [some for _, some in table.groupby("done")]
        runs[name] = {
            "colour": viz.colour(name),
            "answers": [some[["answer", *MEASURES]].to_numpy() for some in checkpoints],
            "curves": {m: [astuple(stats.mean(it[m]))[:3] for it in checkpoints] for m in MEASURES},
        }
    first = next(iter(tables.values()))
    f1 = first.pivot(index="item", columns="done", values="entity_f1").astype(float)
    data = {
        "patients": first.drop_duplicates("item")[["patient", "doctor"]].to_numpy(),
        "checkpoints": list(f1),
        "runs": runs,
        "opening": (f1[100] - f1[0])
        .fillna(0)
        .argmax(),  # the patient whom the first run helped most
    }
    return Explorer("studies/privmedchat/replay.js", data)
