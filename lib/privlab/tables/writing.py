"""Tables that privlab writes. A spreadsheet takes none of their texts for a formula."""

import json
from pathlib import Path

import pandas as pd

from privlab.data.text import printable
from privlab.errors import unknown
from privlab.tables.table import Table

FORMATS = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")


def require_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise unknown("format", path.suffix, FORMATS)


def typed(table: Table, but: str = "") -> pd.DataFrame:
    """The cells, with the numbers, booleans, lists and objects that the file stored as such."""
    cells = table.cells.copy()
    for name, texts in table.cells.drop(columns=but, errors="ignore").items():
        numbers, filled = (table.stored or {}).get(str(name), ()), texts[texts != ""]
        if name in table.nested and filled.str.startswith(("[", "{")).all():
            cells[name] = filled.map(json.loads)
        elif name in table.nested and filled.str.startswith(("b'", 'b"')).all():
            del cells[name]  # only the first few bytes were read
        elif name in table.booleans and filled.isin(["True", "False"]).all():
            cells[name] = (filled == "True").astype("boolean")
        elif numbers and filled.isin(numbers).all():
            cells[name] = pd.to_numeric(texts.mask(texts == ""), dtype_backend="numpy_nullable")
    return cells


def _flat(cell: object) -> object:
    return json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict) else cell


def _inert(cell: object) -> object:
    """An apostrophe in front keeps a text from being a formula. A number needs none."""
    if isinstance(cell := _flat(cell), str) and cell.startswith(tuple("=+-@\t\r")):
        return cell if cell[0] == "-" and cell[1:].replace(".", "", 1).isdigit() else f"'{cell}"
    return cell


def _for_sheet(cell: object) -> object:
    """A workbook would round a number of over 15 digits, such as an id."""
    if isinstance(cell, int) and abs(cell) >= 10**15:
        return str(cell)
    return printable(cell) if isinstance(cell := _flat(cell), str) else cell


def as_csv(table: pd.DataFrame, separator: str = ",", floats: str | None = "%.6g") -> bytes:
    texts = table.select_dtypes(["object", "string"]).map(_inert)
    safe = table.assign(**texts).rename(columns=_inert)
    return safe.to_csv(index=False, sep=separator, float_format=floats).encode()


def write(table: pd.DataFrame, path: Path, ending: str) -> None:
    if ending in (".csv", ".tsv"):
        path.write_bytes(as_csv(table, "," if ending == ".csv" else "\t", None))
    elif ending in (".json", ".jsonl"):
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        lines = [
            json.dumps(it, ensure_ascii=False) for it in (rows if ending == ".jsonl" else [rows])
        ]
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    elif ending == ".parquet":
        table.to_parquet(path, index=False)
    else:
        cells = table.astype(object).apply(lambda it: pd.Series(map(_for_sheet, it), dtype=object))
        with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as writer:
            cells.to_excel(writer, index=False)
            for cell in (cell for row in writer.book.active for cell in row):
                if cell.data_type in "fe":  # openpyxl took it for a formula or an error
                    cell.data_type = "s"
