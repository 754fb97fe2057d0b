"""How much each profile does, and the checks that precede a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from privlab.counterfactuals import Dice, Exact
from privlab.counterfactuals.explainer import METHODS, method_named
from privlab.errors import require_within
from privlab.studies.counterfactuals import datasets, own_table
from privlab.suite.hyperparameters import applied
from privlab.tables import Reading, own_file

NAMED = {"builtin": datasets.adult, "lending_club": datasets.lending_club}
MAX_K = 20
EXACT = Exact(time_limit=3.0)


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """The defaults are the laptop profile's."""

    rows: int = 40_000  # of the table, at most
    trees: int = 100
    queries: int = 200  # for the main comparisons
    sweep_queries: int = 100  # for experiments that repeat a method many times
    exact_queries: int = 100  # for the comparison with enumeration
    proved_queries: int = 30  # for the integer program
    loans: int = 5_000  # in the generated table
    set_sizes: tuple[int, ...] = (1, 2, 4, 10)
    images: int = 200
    image_epochs: int = 150
    formulas: int = 20  # of each size


PROFILES = {
    "smoke": Sizes(
        rows=2_000,
        trees=15,
        queries=16,
        sweep_queries=8,
        exact_queries=3,
        proved_queries=3,
        loans=1_000,
        set_sizes=(1, 10),
        images=16,
        image_epochs=15,
        formulas=2,
    ),
    "laptop": Sizes(),
    "paper": Sizes(
        rows=1_000_000,
        queries=500,
        sweep_queries=500,
        exact_queries=300,
        proved_queries=100,
        set_sizes=(1, 2, 4, 6, 8, 10),
        images=400,
        formulas=50,
    ),
}


def sizes_for(parameters: Mapping[str, Any]) -> Sizes:
    return applied(PROFILES[parameters["profile"]], parameters.get("overrides", ""))


def hyperparameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    methods = {name: method_named(name) for name in METHODS}
    ours = {"dice_published": Dice.published(), "exact": EXACT}
    return vars(sizes_for(parameters)) | methods | ours


def dataset_for(parameters: Mapping[str, Any]) -> datasets.Dataset:
    """The table that the notebook's parameters name."""
    require_within("k", parameters["k"], 2, MAX_K)
    data, how = parameters["data"], Reading.of(parameters)
    options = {name: parameters[name] for name in ("target", "desired", "frozen", "drop", "types")}
    path = own_file(data, list(NAMED), how, **options)
    dataset = own_table.read(path, how, **options) if path else NAMED[data]()
    if (rows := len(dataset.labels)) <= (most := sizes_for(parameters).rows):
        return dataset
    note = f"This profile takes {most:,} of the {rows:,} rows, at random."
    return replace(dataset, notes=(*dataset.notes, note))


def preflight(parameters: Mapping[str, Any]) -> Sequence[str]:
    """How the data was read. Raises InputError if the study cannot run with these parameters."""
    return dataset_for(parameters).notes
