"""Markdown tables of the references' metrics."""

from collections.abc import Mapping, Sequence

from manual.references import Reference

WHOLE, FINE = ("sample_perplexity",), ("recall",)


def _written(run: Reference, name: str) -> str:
    value, metric = run.get(name), name.split()[1]
    if value is None:
        return "–"
    if metric == "canaries_extracted":
        return str(run.count(name))
    return f"{value:,.{0 if metric in WHOLE or value >= 100 else 3 if metric in FINE else 2}f}"


def across(runs: Sequence[Reference], name: str, between: str = "") -> str:
    """Each run's value with `between` between them, or else their range."""
    if all(run.get(name) is None for run in runs):
        return "–"
    if between:
        return between.join(_written(run, name) for run in runs)
    ends = (end(runs, key=lambda run: run(name)) for end in (min, max))
    return "–".join(dict.fromkeys(_written(run, name) for run in ends))


def table(
    runs: Sequence[Reference], methods: str, columns: Mapping[str, str], between: str = ""
) -> str:
    """A row for each of the space-separated methods. `columns` gives each metric's title."""
    cells = {
        method: [across(runs, f"{method} {metric}", between) for metric in columns]
        for method in methods.split()
    }
    if any(set(line) == {"–"} for line in (*cells.values(), *zip(*cells.values(), strict=True))):
        raise KeyError(f"one of these is in no reference: {methods}, {', '.join(columns)}")
    rows = [["Method", *columns.values()], ["---"] * (1 + len(columns))]
    rows += [[f"`{method}`", *its] for method, its in cells.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
