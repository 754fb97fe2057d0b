"""Runs several studies: side by side where the machine has room, and otherwise in turn."""

from collections.abc import Callable, Iterator, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from privlab.suite import runner
from privlab.suite.studies import Study

Planned = tuple[Study, dict[str, Any], Sequence[str]]  # its parameters, and how its data was read


def run(
    plan: Sequence[Planned], out: Path, fresh: bool, jobs: int | None, announce: Callable[..., None]
) -> Iterator[tuple[Study, str]]:
    """Each study as it ends, with why it failed, or an empty string."""
    if len(plan) > 1:
        from privlab.suite.sweep import backends, grid  # they import torch

        place = backends.Here.sized([grid.Point(it[0], {}, it[1]) for it in plan], jobs)
        if place.jobs > 1:
            yield from _side_by_side(plan, out, fresh, place.jobs, place.threads, announce)
            return
    for study, values, notes in plan:
        announce(study, values, notes)
        try:
            runner.execute(study, values, out, fresh)
        except runner.RunFailed as failure:
            yield study, str(failure)
        else:
            yield study, ""


def _side_by_side(
    plan: Sequence[Planned],
    out: Path,
    fresh: bool,
    jobs: int,
    threads: int,
    announce: Callable[..., None],
) -> Iterator[tuple[Study, str]]:
    from privlab.suite.sweep import child

    def attempt(planned: Planned) -> tuple[Study, str]:
        study, values, _ = planned

        def echo(line: str) -> None:
            if line.strip() and not line.endswith("…\n"):  # which the next would have overwritten
                print(f"{study.folder}: {line}", end="", flush=True)

        announce(*planned)
        return study, child.run(study, values, out, threads, fresh, echo=echo)

    # With the longest first, no core is left alone with one at the end.
    order = sorted(plan, key=lambda it: -it[0].minutes.get("laptop", 0))
    with ThreadPool(jobs) as pool:
        yield from pool.imap_unordered(attempt, order)
