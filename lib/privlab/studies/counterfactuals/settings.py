"""How much each profile does, and the checks that precede a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from privlab.errors import require_within
from privlab.studies.counterfactuals import datasets
from privlab.tables import Reading

LARGEST_K = 20


@dataclass(frozen=True)
class Sizes:
    rows: int  # of the table, at most
    trees: int
    queries: int  # for the main comparisons
    sweep_queries: int  # for experiments that repeat a method many times
    exact_queries: int  # for the comparison with enumeration
    set_sizes: tuple[int, ...]
    images: int
    image_epochs: int
    formulas: int  # of each size


PROFILES = {
    "smoke": Sizes(2_000, 15, 16, 8, 3, (1, 10), 16, 15, 2),
    "laptop": Sizes(40_000, 100, 200, 100, 40, (1, 2, 4, 10), 200, 150, 20),
    "paper": Sizes(1_000_000, 100, 500, 500, 100, (1, 2, 4, 6, 8, 10), 400, 150, 50),
}


def dataset_for(parameters: Mapping[str, Any]) -> datasets.Dataset:
    require_within("k", parameters["k"], 2, LARGEST_K)
    names = ("data", "target", "desired", "frozen", "drop", "types")
    given = {name: parameters[name] for name in names}
    dataset = datasets.load(**given, how=Reading.of(parameters))
    if (rows := len(dataset.labels)) <= (most := PROFILES[parameters["profile"]].rows):
        return dataset
    note = f"This profile takes {most:,} of the {rows:,} rows, at random."
    return replace(dataset, notes=(*dataset.notes, note))


def preflight(parameters: Mapping[str, Any]) -> Sequence[str]:
    """How the data was read. Raises InputError if the study cannot run with these parameters."""
    return dataset_for(parameters).notes
