"""Compares a run with its reference."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from privlab.errors import InputError
from privlab.suite import parameters, results, seeds, studies
from privlab.suite.results import Results

DEVIATIONS = 3  # between seeds, by which a chaotic study's metric may move
ROUNDING = studies.Tolerance(0, 1e-4)  # for a metric that has no tolerance


class StaleReference(Exception):
    """A run differs from a reference that is known to be out of date, which is not its fault."""


class Outcome(NamedTuple):
    problems: list[str]  # the check fails on these
    movements: list[str]  # and only lists these
    summary: str


def _only_run_of(study: str, run: Path) -> Path | None:
    """A copy of a notebook has a folder of its own name, and is known by its study."""
    folders = (it.parent for it in run.glob(f"*/{results.FILE}"))
    alike = [it for it in folders if results.read(it)["study"] == study]
    return alike[0] if len(alike) == 1 else None


def check_study(folder: Path, against: Path | None) -> Outcome:
    if not (folder / results.FILE).exists():
        return Outcome(["the run did not finish: it has no results.json"], [], "failed")
    run = results.read(folder)
    ours = studies.named(run["study"]).package
    root = against or (results.reference_run(run["parameters"]) if ours else None)
    places = [root / folder.name, root / run["study"], root] if root else []
    place = next((it for it in places if (it / results.FILE).is_file()), None)
    if not (place := place or (against and _only_run_of(run["study"], against))):
        raise InputError(
            f"{folder.name}: not comparable: there is no reference{f' in {root}' if root else ''}; "
            f"name {'one study of a' if against else 'an earlier'} run with --against"
        )
    reference = results.read(place)
    require_comparable(run, reference)
    spread = None if against else seeds.spread(reference)
    moved = differences(run, reference, spread)
    # At smoke every processor gives the same figures, so any movement is the code's.
    headline = () if run["profile"] == "smoke" else studies.named(run["study"]).headline
    problems = differences(run, reference, spread, headline)
    if problems and (stale := place / results.STALE).exists():
        why = stale.read_text(encoding="utf-8").strip()
        raise StaleReference(f"not checked: the reference is stale. {why} Use --against.")
    metrics = f"{len(headline)} headline" if headline else len(reference["metrics"])
    counted = f"{metrics} metrics and {len(reference['claims'])} verdicts"
    outcome = f"{len(problems)} of {counted} differ from" if problems else f"{counted} agree with"
    return Outcome(problems, [it for it in moved if it not in problems], f"{outcome} {root}")


def require_comparable(run: Results, reference: Results) -> None:
    ours, theirs = parameters.completed(run), parameters.completed(reference)
    if run["study"] == "audit":  # to compare two models is the point
        ours = {name: value for name, value in ours.items() if name in ("samples", "seed")}
    # An edited copy of a notebook may have parameters that the original lacks.
    ours["study"], theirs["study"] = run["study"], reference["study"]
    unlike = [
        f"{name} is {ours[name]!r}, not {theirs[name]!r}"
        for name in ours
        if ours[name] != theirs.get(name, ours[name])
    ]
    checksums = {found["environment"].get("data_checksum") for found in (run, reference)}
    schemes = {str(checksum).rpartition(":")[0] for checksum in checksums}
    if not unlike and len(checksums) > len(schemes):
        unlike = ["the data's checksum differs"]
    if unlike:
        raise InputError(f"{run['study']}: not comparable with the reference: {'; '.join(unlike)}")


def differences(
    run: Results,
    reference: Results,
    spread: seeds.Spread | None = None,
    headline: Collection[str] = (),
) -> list[str]:
    """A line for each of the reference's metrics and verdicts that moved or is missing.

    With `spread`, what a change of seed would explain does not count. With `headline`, other
    metrics count only if they are missing.
    """
    study, own = studies.named(run["study"]), reference["series"].get("tolerances", {})
    tolerances = {name: studies.Tolerance(most) for name, most in own.items()} | {
        **study.tolerances
    }
    _, deviations, seen = spread or seeds.Spread([], {}, {})
    values = {(m["method"], m["metric"]): m["value"] for m in run["metrics"]}
    problems = []
    for metric in reference["metrics"]:
        key, was = (metric["method"], metric["metric"]), metric["value"]
        name, now = " / ".join(key), values.get(key)
        if headline and key in values and " ".join(key) not in headline:
            continue
        if key not in values or (now is None and was is not None):
            problems.append(f"{name} is missing (it was {was})")
        elif now is not None and was is None:
            problems.append(f"{name} moved from no value to {now:.4g}")
        elif now is not None:
            absolute, relative = tolerances.get(metric["metric"], ROUNDING)
            allowed = max(absolute, relative * abs(was))
            if study.is_chaotic:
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
