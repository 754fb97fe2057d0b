"""A user's table of features and an outcome: what is kept, as what, and why."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd

from privlab.errors import option
from privlab.studies.counterfactuals.datasets import Dataset
from privlab.tables import Reading, Table, columns, find_name, levels, listed, read_table, totals

MIN_ROWS, MIN_PER_CLASS, MAX_CLASSES = 100, 10, 20


def read(
    path: Path, how: Reading, *, target: str, desired: str, frozen: str, drop: str, types: str
) -> Dataset:
    file = read_table(path, (), [target], how)
    if not target:
        raise file.fault(
            f"name the column to predict with {option('target')}, one of {list(file.cells)}"
        )
    target, stated, notes = file.column(target), columns.stated_types(file, types), [*file.notes]
    cells = file.cells
    if summaries := totals.rows_in(cells):
        rows = ", ".join(map(str, summaries[:10]))
        notes.append(f"Left out {len(summaries)} rows that sum up the others: row {rows}.")
        cells = cells.drop(summaries)
    labels, desired = _outcome(file, cells[target], desired, notes)
    # A column that is left out may hold anything.
    left_out = {name: "it holds lists or objects" for name in cells if name in file.nested}
    left_out |= dict.fromkeys(map(file.column, listed(drop)), "it is in drop")
    kept = [name for name in cells if name != target and name not in left_out]
    typed = columns.typed(replace(file, cells=cells.loc[labels.index, kept]), stated)
    features = {}
    for name, (kind, why, values) in typed.items():
        if reason := _unusable(name, typed[name], name in stated):
            left_out[name] = reason
        else:
            features[name] = values
            notes.append(f"{name}: {kind}{f' ({why})' if why else ''}.")
    notes += [f"Left out {name}: {why}." for name, why in left_out.items() if name != target]
    fixed = [name for name in map(file.column, listed(frozen)) if name in features]
    if len(fixed) == len(features):
        reasons = [note for note in notes if note.startswith("Left out")]
        raise file.fault(" ".join(["no feature is left to change.", *reasons[:5]]))
    renamed = {name: name for name in features}
    for name in ("query", "score"):  # the explainer's results have columns of these names
        while renamed.get(name) in file.cells.columns:
            renamed[name] += "_"
    return Dataset(
        path.name,
        pd.DataFrame(features, labels.index).rename(columns=renamed).reset_index(drop=True),
        labels.reset_index(drop=True),
        target=desired or "opposite",
        constraints={"frozen": [renamed[name] for name in fixed], "max_changes": 3},
        balance_classes=bool(labels.value_counts().min() < len(labels) / 4),
        notes=tuple(notes),
    )


def _unusable(name: str, column: columns.Typed, stated: bool) -> str:
    different = column.values.nunique()
    if different < 2:
        return "it has one value only" if different else "it is empty"
    if column.kind == columns.DATE:
        return "it holds dates, and this study's models take only numbers and categories"
    remedy = ("; if it is a quantity, say " + option("types", f"{name}=number")) * (not stated)
    why = f" ({column.why})" * bool(column.why)
    if column.kind == columns.ID:
        return f"it is an id{why}{remedy}"
    if column.kind == columns.TEXT and different > len(column.values) / 2:
        return f"it is text{why}, and its {different:,} values are too many for categories{remedy}"
    return ""


def _outcome(
    file: Table, cells: pd.Series, desired: str, notes: list[str]
) -> tuple[pd.Series, str]:
    """The two classes of the rows that have one, and the desired one as the file spells it."""
    target = str(cells.name)
    whole = r"^(-?\d+)[.,]0$"  # 1.0 is the class 1, but 01 is a code
    cells, desired = cells.str.replace(whole, r"\1", regex=True), re.sub(whole, r"\1", desired)
    usual = levels.merged(Counter(cells.tolist()), levels.DOUBTFUL)
    labelled, unlabelled = file.usable({f"have no {target}": cells.map(usual).isna()})
    labels = cells[labelled].map(usual).astype("str")
    notes += unlabelled
    file.require_enough(len(labels), MIN_ROWS, "rows have a label", notes=unlabelled)
    classes = sorted(labels.unique())
    if len(classes) == 1:
        raise file.fault(f"column {target!r} has one class only, {classes[0]!r}")
    if len(classes) > MAX_CLASSES:
        raise file.fault(
            f"column {target!r} has {len(classes)} values, so it is not a class; "
            "for a regression, call privlab.counterfactuals.Explainer yourself"
        )
    if desired and desired not in classes:
        among = {each.casefold() for each in usual}
        same = [each for each in classes if levels.key(each, among) == levels.key(desired, among)]
        desired = same[0] if same else find_name(desired, classes, f"value of {target!r}:")
    merges = "".join(
        f"; {text!r} is {to!r}" for text, to in usual.items() if to not in (text, None)
    )
    if len(classes) > 2:
        if not desired:
            raise file.fault(
                f"the classes are {classes}; choose one with {option('desired')}", role=target
            )
        for other in (others := [each for each in classes if each != desired]):
            if other.casefold() in (*levels.DOUBTFUL, "unknown"):
                what = f"{other!r} may be a class or a missing label; rename it, or empty its cells"
                raise file.fault(what, (labels == other).idxmax(), target)
            if _alike(other.casefold(), desired.casefold()):
                what = f"{other!r} may be another spelling of {desired!r}; rename one of them"
                raise file.fault(what, (labels == other).idxmax(), target)
        merges += f"; {desired!r} is set against {', '.join(map(repr, others))}"
        labels = labels.where(labels == desired, f"not {desired}")
    counts = labels.value_counts()
    file.require_enough(counts.min(), MIN_PER_CLASS, f"rows have {target} = {counts.idxmin()}")
    sizes = " and ".join(f"{count:,} rows of {label!r}" for label, count in counts.items())
    notes.append(f"{target}: the outcome ({sizes}{merges}).")
    return labels, desired


def _alike(one: str, other: str) -> bool:
    """A word and its initial, or a word with and without a full stop. AA and A are two grades."""
    short, long = sorted((one.strip(".!"), other.strip(".!")), key=len)
    initial = len(short) == 1 and long.isalpha() and len(set(long)) > 1 and long.startswith(short)
    synonyms = {short, long} <= levels.YES - {"1"} or {short, long} <= levels.NO - {"0"}
    return initial or short == long or synonyms
