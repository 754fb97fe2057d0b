"""Which columns hold numbers, and whether their decimal mark is a point or a comma."""

import pandas as pd

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}
# A number as written with a decimal point, and as written with a decimal comma.
WITH_POINT = r"[+-]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?(?<=\d)\.?([eE][+-]?\d+)?"
WITH_COMMA = r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?(?<=\d)([eE][+-]?\d+)?"

DECORATION = r"(?<=\d)[\s'’](?=\d{3})|(?:^|(?<=^[+−-]))[$€£¥₩]\s?|\s?[$€£¥₩원%]$"
MOST_LEVELS = 20


def converted(cells: pd.DataFrame, separator: str) -> pd.DataFrame:
    """`separator` is empty for a format in which numbers are stored as such."""
    cells = cells.mask(cells.apply(lambda column: column.str.casefold().isin(MISSING)))
    bare = cells.replace({"−": "-", DECORATION: ""}, regex=True)
    fits = {
        name: (values.str.fullmatch(WITH_POINT), values.str.fullmatch(WITH_COMMA))
        for name in bare
        if len(values := bare[name].dropna())
    }
    point = {name for name, (ok, _) in fits.items() if ok.all()}
    comma = {name for name, (_, ok) in fits.items() if ok.all()}
    decimal_comma = False if separator in ("", ",") else None
    if separator and bool(point - comma) != bool(comma - point):
        decimal_comma = bool(comma - point)  # columns that read only one way settle the others
    table = cells.copy()
    for name, (as_point, as_comma) in fits.items():
        either = as_point | as_comma
        if name not in point | comma:
            # Among a few numbers, a word that recurs is one more level: 0, 1, 2, 3+.
            words = cells[name][either.index[~either]].value_counts()
            levels = cells[name].nunique() <= MOST_LEVELS and words.min() > 2
            if either.mean() > 0.9 and not levels:
                number = (as_point if either.all() else either).idxmin()
                raise ValueError(
                    f"row {number}, column {name!r}: {cells[name][number]!r} is not a number "
                    "like the rest of the column; correct it or leave the cell empty"
                )
            continue
        marked = bare[name].str.contains("[.,]")
        if name in point & comma and decimal_comma is None and marked.any():
            number = marked.idxmax()
            raise ValueError(
                f"row {number}, column {name!r}: {cells[name][number]!r} may hold a decimal mark "
                "or a thousands separator; save the file with commas between its columns"
            )
        if name not in point or (name in comma and decimal_comma):
            bare[name] = bare[name].str.replace(".", "").str.replace(",", ".")
        found = pd.to_numeric(bare[name].str.replace(",", ""))
        whole = (found % 1 == 0).all() and found.abs().max() < 2**53  # a workbook drops the .0
        table[name] = found.astype(int) if whole else found
    return table
