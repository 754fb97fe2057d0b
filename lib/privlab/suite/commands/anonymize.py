"""`privlab anonymize`: a saved anonymizer rewrites a table's column, or a text file's lines."""

from collections import Counter
from pathlib import Path

import pandas as pd

from privlab.data.text import printable
from privlab.errors import InputError
from privlab.grasp import Anonymizer
from privlab.progress import track
from privlab.suite import files
from privlab.tables import Reading, read_table, writing
from privlab.tables.lines import Lines

PLAIN = (".txt", ".md")
FLAGS = "anonymizer_flags"
TEXTS_AT_ONCE = 64


def _read(path: Path, how: Reading) -> tuple[pd.DataFrame, str]:
    """The file's rows, and the column to rewrite."""
    if path.suffix.lower() in (*PLAIN, "") and not (how.columns or how.sheet):
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        try:
            lines = [line.rstrip("\r\n") for line in Lines.of(path, how.encoding)]
        except (ValueError, LookupError) as error:
            raise InputError(f"{path}: {error}") from None
        print(printable(f"{path}: {len(lines):,} lines, each of which is one text."))
        return pd.DataFrame({"text": lines}, range(1, len(lines) + 1), dtype="str"), "text"
    table = read_table(path, ["text"], how=how, verbatim=True)
    table.texts("text")  # which refuses a column of lists
    print(printable(" ".join([f"{path}: {len(table.cells):,} rows.", *table.notes])))
    return writing.typed(table, but=table.roles["text"]), table.roles["text"]


def run(path: Path, how: Reading, model: str, out: Path, keep_flagged: bool, device: str) -> None:
    plain = out.suffix.lower() in PLAIN
    if not out.suffix:
        raise InputError(f"--out names a file, so give {out} an ending, such as .csv or .txt")
    if not plain:
        writing.require_format(out)
    if out.exists():
        raise InputError(f"{out} exists, and would be overwritten; delete it or use another --out")
    rows, column = _read(path, how)
    if keep_flagged and (plain or FLAGS in rows):
        raise InputError(f"--keep-flagged needs a table as --out, and no column {FLAGS!r} yet")
    if others := [name for name in rows if name != column and not plain]:
        print(printable(f"These columns are copied as they are, and may identify people: {others}"))
    anonymizer, texts, rewrites = Anonymizer.load(model, device), list(rows[column]), []
    for first in track(range(0, len(texts), TEXTS_AT_ONCE), "rewriting"):
        rewrites += anonymizer.rewrite(texts[first : first + TEXTS_AT_ONCE])

    rows[column] = [rewrite.text for rewrite in rewrites]
    flagged = pd.Series([bool(rewrite.flags) for rewrite in rewrites], rows.index, dtype=bool)
    if keep_flagged:
        rows[FLAGS] = ["; ".join(rewrite.reasons) for rewrite in rewrites]
    kept = rows if keep_flagged else rows[~flagged]
    with files.replacing(out, private=True) as partial:
        if plain:
            lines = (" ".join(text.splitlines()) + "\n" for text in kept[column])
            partial.write_text("".join(lines), encoding="utf-8")
        else:
            writing.write(kept, partial, out.suffix.lower())
    fate = f"are marked in the column {FLAGS!r}" if keep_flagged else "are left out"
    print(printable(f"Wrote {len(kept):,} rows to {out}. {flagged.sum():,} flagged rows {fate}."))
    for flag, count in Counter(flag for it in rewrites for flag in it.flags).most_common():
        where = [str(n) for n, it in zip(rows.index, rewrites, strict=True) if flag in it.flags]
        print(printable(f"  {count:,} {flag}: rows {', '.join(where[:10])}{', …' * (count > 10)}"))
