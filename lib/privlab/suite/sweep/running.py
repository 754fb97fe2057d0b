"""Runs the points that are missing, and then sums up all that have finished."""

import sys
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path

from privlab.data.text import printable
from privlab.errors import InputError
from privlab.suite import files, results, runner
from privlab.suite.sweep import backends, grid, summary
from privlab.suite.sweep.grid import Point


def sweep(
    points: Sequence[Point], out: Path, fresh: bool, jobs: int | None, ray: str | None
) -> dict[str, str]:
    """Returns why each point that failed did so."""
    if next(out.glob(f"*/{results.FILE}"), None):
        raise InputError(f"{out} holds a run, whose report the sweep would replace: use another")
    summary.require_room(out)
    missing = [point for point in points if fresh or not point.is_in(out / point.name)]
    notes: list[str] = []
    for point in missing:
        if not (ray and point.needs_gpu):  # this machine need not have one: the node will check
            notes += runner.prepare(point.study, point.values)[1]
    for note in dict.fromkeys(notes):
        print(printable(note))
    files.make_output_folder(out)
    print(f"{len(points)} points, of which {len(points) - len(missing)} are done", flush=True)
    failures = _run(missing, out, fresh, jobs, ray) if missing else {}
    if len(failures) < len(points):  # or an earlier sweep's summary is worth more
        print(f"Summary: {summary.write(points, failures, out)}")
    return failures


def _run(
    points: Sequence[Point], out: Path, fresh: bool, jobs: int | None, ray: str | None
) -> dict[str, str]:
    failures = {}
    with backends.opened(ray, points, jobs) as place, ThreadPool(place.jobs) as pool:
        print(f"Running {place.jobs} at a time; threads for each: {place.threads}", flush=True)

        def attempt(point: Point) -> tuple[str, str]:
            stamp = point.stamp()  # now, in case the data is edited meanwhile
            if not (failure := place.run(point, out / point.name, fresh)):
                (out / point.name / point.study.folder / grid.STAMP).write_bytes(stamp.encode())
            return point.name, failure

        for count, (name, failure) in enumerate(pool.imap_unordered(attempt, points), 1):
            if failure:
                failures[name] = failure
                print(f"privlab: {name} failed: {failure}", file=sys.stderr, flush=True)
            else:
                print(f"[{count}/{len(points)}] {name}", flush=True)
    return failures
