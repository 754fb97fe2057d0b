"""A table of claims, and the loop that records each one's verdict in a run."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from privlab import stats
from privlab.suite.recording import Run

Finding = tuple[str, str]  # what was measured, and the verdict; or why there is none


class Claim(NamedTuple):
    statement: str
    paper: str
    rule: str  # or, with no test, why there is none
    test: Callable[[Any], Finding] | None = None  # of the study's measurements
    needs: tuple[str, ...] = ()


def record(run: Run, claims: Mapping[Any, Claim], measurements: Any) -> None:
    for number, (statement, paper, rule, test, needs) in claims.items():
        if not run.needs(*needs):
            run.leave_untested(number, statement, paper)
            continue
        measured, verdict = test(measurements) if test else (rule, stats.NOT_TESTED)
        if verdict == stats.NOT_TESTED:
            rule, measured = measured, "–"
        run.claim(number, statement, paper, rule, measured, verdict)
