"""Races. The sides take turns, so a machine that slows down for a while slows them all."""

import contextlib
import io
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch.backends import mkldnn
from torch.utils.flop_counter import FlopCounterMode

OURS, UNTUNED = "privlab", "out of the box"
SIDE = 2048  # of the square matrices whose product gives the machine's peak


class Race(NamedTuple):
    seconds: pd.DataFrame  # a row for each round, and a column for each side
    answers: dict[str, Any]
    peak: pd.Series  # operations a second, in each round


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    with contextlib.redirect_stdout(io.StringIO()):  # progress bars
        started = time.perf_counter()
        answer = function()
        return time.perf_counter() - started, answer


def race(sides: Mapping[str, Callable[[], Any]], rounds: int, dtype: torch.dtype) -> Race:
    """An untimed round warms up. The untuned side, which can take minutes, runs once, last."""
    square, answers, peaks = torch.randn(SIDE, SIDE).to(dtype), {}, []
    rows: list[dict[str, float]] = []
    for number in range(1 + rounds):
        names = [name for name in sides if name != UNTUNED]
        rows.append({})
        for name in names[:: 1 if number % 2 else -1]:
            rows[-1][name], answers[name] = timed(sides[name])
        peaks.append(2 * SIDE**3 / min(timed(lambda: square @ square)[0] for _ in range(5)))
    seconds = pd.DataFrame(rows[1:])
    if UNTUNED in sides:
        seconds[UNTUNED], answers[UNTUNED] = timed(sides[UNTUNED])
    return Race(seconds, answers, pd.Series(peaks[1:]))


def report(title: str, result: Race, work: float | Mapping[str, float], unit: str) -> None:
    """Each side's speed, and how many times as fast privlab is: the median, and the range."""
    speeds = (work if isinstance(work, int | float) else pd.Series(work)) / result.seconds
    print(f"\n{title}")
    for name in result.seconds:
        line = f"  {name:<18}{speeds[name].median():>9.4g} {unit} a second"
        if name != OURS:
            ratios = speeds[OURS] / speeds[name]
            line += f"; privlab {ratios.median():.2f}× ({ratios.min():.2f} to {ratios.max():.2f})"
        print(line, flush=True)


def report_share_of_peak(result: Race, ours: Callable[[], Any]) -> None:
    """It counts the products that were computed, so work that was saved earns nothing here."""

    def packed(given: torch.Size, *_: Any, out_shape: torch.Size, **__: Any) -> int:
        return 2 * given.numel() * out_shape[-1]

    unknown = {torch.ops.mkldnn._linear_pointwise: packed} if mkldnn.is_available() else {}
    with FlopCounterMode(display=False, custom_mapping=unknown) as counter:
        timed(ours)
    share = (counter.get_total_flops() / result.seconds[OURS] / result.peak).median()
    print(
        f"  privlab runs at {share:.0%} of the matmul peak, {result.peak.median() / 1e9:.0f} GFLOPS"
    )


def require(agree: bool, finding: str) -> None:
    if not agree:
        raise SystemExit(f"  THE ANSWERS DIFFER: {finding}")
    print(f"  same answer: {finding}", flush=True)


def require_same_texts(theirs: list[Any], ours: list[Any], dtype: torch.dtype) -> None:
    """Rounding can tip a near tie, rarely in fp32 and often in bf16."""
    same = sum(a == b for a, b in zip(theirs, ours, strict=True))
    least = 0.75 if dtype == torch.bfloat16 else 0.95
    require(same >= least * len(ours), f"{same} of {len(ours)} greedy texts are identical")


def until_end(rows: torch.Tensor, end: int) -> list[tuple[int, ...]]:
    return [tuple(row[: row.index(end) + 1] if end in row else row) for row in rows.tolist()]
