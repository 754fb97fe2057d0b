"""Compares a run with its reference."""

from pathlib import Path

from privlab.errors import InputError
from privlab.suite import parameters, results, seeds, studies
from privlab.suite.results import Results

DEVIATIONS = 3  # between seeds, by which a chaotic method's metric may move


class StaleReference(Exception):
    """A run differs from a reference that is known to be out of date, which is not its fault."""


def check_study(folder: Path, against: Path | None) -> tuple[list[str], str]:
    """What moved in one study's run, and a line that sums it up."""
    if not (folder / results.FILE).exists():
        return ["the run did not finish: it has no results.json"], "failed"
    run = results.read(folder)
    reference_run = against or results.reference_run(run["parameters"])
    if not (reference_run / run["study"] / results.FILE).exists():
        raise InputError(
            f"{run['study']}: not comparable: there is no reference in {reference_run}; "
            "name an earlier run with --against"
        )
    reference = results.read(reference_run / run["study"])
    require_comparable(run, reference)
    problems = differences(run, reference, None if against else seeds.spread(reference))
    if problems and (stale := reference_run / run["study"] / results.STALE).exists():
        why = stale.read_text(encoding="utf-8").strip()
        raise StaleReference(f"not checked: the reference is stale. {why} Use --against.")
    counted = f"{len(reference['metrics'])} metrics and {len(reference['claims'])} verdicts"
    outcome = f"{len(problems)} of {counted} differ from" if problems else f"{counted} agree with"
    return problems, f"{outcome} {reference_run}"


def require_comparable(run: Results, reference: Results) -> None:
    ours, theirs = parameters.completed(run), parameters.completed(reference)
    unlike = [
        f"{name} is {ours.get(name)!r}, not {theirs.get(name)!r}"
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    ]
    checksums = {found["environment"].get("data_checksum") for found in (run, reference)}
    schemes = {str(checksum).rpartition(":")[0] for checksum in checksums}
    if not unlike and len(checksums) > len(schemes):
        unlike = ["the data's checksum differs"]
    if unlike:
        raise InputError(f"{run['study']}: not comparable with the reference: {'; '.join(unlike)}")


def differences(run: Results, reference: Results, spread: seeds.Spread | None = None) -> list[str]:
    """A line for each of the reference's metrics and verdicts that moved or is missing.

    With `spread`, what a change of seed would explain does not count.
    """
    study = studies.find(run["study"])
    _, deviations, seen = spread or seeds.Spread([], {}, {})
    values = {(m["method"], m["metric"]): m["value"] for m in run["metrics"]}
    problems = []
    for metric in reference["metrics"]:
        key, was = (metric["method"], metric["metric"]), metric["value"]
        name, now = " / ".join(key), values.get(key)
        if key not in values or (now is None and was is not None):
            problems.append(f"{name} is missing (it was {was})")
        elif now is not None and was is None:
            problems.append(f"{name} moved from no value to {now:.4g}")
        elif now is not None:
            absolute, relative = study.tolerances.get(metric["metric"], studies.Tolerance(0))
            allowed = max(absolute, relative * abs(was))
            if study.chaotic is None or metric["method"] in study.chaotic:
                allowed = max(allowed, DEVIATIONS * deviations.get(key, 0))
            if not abs(now - was) <= allowed + 1e-9:
                problems.append(
                    f"{name} moved from {was:.4g} to {now:.4g} (tolerance {allowed:.2g})"
                )
    verdicts = {claim["id"]: claim["verdict"] for claim in run["claims"]}
    for claim in reference["claims"]:
        now = verdicts.get(claim["id"], "missing")
        if now not in (claim["verdict"], *seen.get(claim["id"], ())):
            problems.append(f"{claim['id']} changed from {claim['verdict']} to {now}")
    return problems
