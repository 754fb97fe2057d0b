"""What a sweep writes beside its points: tables, figures and one page."""

import base64
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from privlab.errors import InputError
from privlab.suite import pages, viz
from privlab.suite.files import replacing, to_earlier
from privlab.suite.sweep import figures, tables
from privlab.suite.sweep.grid import STAMP, Point
from privlab.tables.writing import as_csv

SUMMARY = ("metrics.csv", "means.csv", "verdicts.csv", "index.html", "figures")


def require_room(out: Path) -> None:
    """Unless a sweep has been here, what has the name of a summary's part is the user's."""
    swept = (out / "index.html").exists() or any(out.glob(f"*/*/{STAMP}"))
    if not swept and (taken := [name for name in SUMMARY if (out / name).exists()]):
        raise InputError(f"{out / taken[0]} is in the way of the summary; use another folder")


def _figures(
    means: pd.DataFrame, metrics: pd.DataFrame, setting: Sequence[str], folder: Path
) -> dict[str, str]:
    viz.use_style()
    folder.mkdir(exist_ok=True)
    drawn = {}
    for name, its in means.dropna(subset="value").groupby("metric", sort=False):
        runs = metrics[metrics["metric"] == name].dropna(subset="value")
        figures.metric(its, runs, setting).savefig(
            path := folder / f"{quote(str(name), safe='')}.png", dpi=110
        )
        drawn[str(name)] = base64.b64encode(path.read_bytes()).decode()
    return drawn


def _tallies(verdicts: pd.DataFrame, setting: Sequence[str]) -> dict[Any, dict[str, Counter[str]]]:
    """For each claim, and each setting, how many seeds gave each verdict."""
    found: dict[Any, dict[str, Counter[str]]] = {}
    for _, row in verdicts.iterrows():
        by_setting = found.setdefault((row["claim"], row["statement"]), {})
        by_setting.setdefault(figures.label(row, setting), Counter())[row["verdict"]] += 1
    return found


def write(points: Sequence[Point], failures: Mapping[str, str], out: Path) -> Path:
    setting = [name for name in points[0].columns if name != "seed"]
    metrics, verdicts = tables.gathered([p for p in points if p.name not in failures], out)
    means = tables.across_seeds(metrics, setting)
    if (earlier := out / "metrics.csv").exists() and earlier.read_bytes() != as_csv(metrics):
        parts = [out / name for name in SUMMARY if (out / name).exists()]
        print(f"Moved the earlier summary to {to_earlier(parts)}")
    for name, table in {"metrics": metrics, "means": means, "verdicts": verdicts}.items():
        with replacing(out / f"{name}.csv") as partial:
            partial.write_bytes(as_csv(table))
    page = pages.render(
        "sweep.html",
        study=points[0].study,
        points=[(p.name, quote(p.name), failures.get(p.name)) for p in points],
        figures=_figures(means, metrics, setting, out / "figures"),
        tallies=_tallies(verdicts, setting),
    )
    with replacing(out / "index.html") as partial:
        partial.write_text(page, encoding="utf-8")
    return out / "index.html"
