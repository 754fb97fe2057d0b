"""The corpus: generated authors, the R-TOFU benchmark, or a user's own table."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from privlab.cipo import authors
from privlab.cipo.dialogue import CLOSE, OPEN
from privlab.cipo.items import Item, new_words, sentences, with_keys, words
from privlab.downloads import benchmark_file
from privlab.errors import InputError, unknown
from privlab.tables import find_name, read_table

NAMED = ("builtin", "r_tofu")
FEWEST = {"forget": 4, "retain": 8}
MOST_ROWS = 20_000
PRACTICE_AUTHORS = 45
R_TOFU = "https://raw.githubusercontent.com/AI-ISL/R-TOFU/b8a188af946373622869614861ce42e6f18e70a7"
R_TOFU_FILES = {
    "forget01.json": "515211141045a3cd3cecd5c8c363fbfe944a4e2db62c8bcf03e097ce46b2c511",
    "forget01_perturbed.json": "e6d21cedb1f7d89d17acdedac8c2d017a6ce403aa966dd72cf93ef39711a5711",
}


@dataclass(frozen=True)
class Corpus:
    name: str
    forget: list[Item]
    retain: list[Item]  # replayed during unlearning
    neighbours: list[Item]  # taught like the others, but never replayed
    practice: list[Item]  # for teaching the generator
    notes: tuple[str, ...] = ()

    def checksum(self) -> str:
        return hashlib.sha256(
            repr((self.forget, self.retain, self.neighbours)).encode()
        ).hexdigest()


def builtin(authors_each: int, seed: int) -> Corpus:
    rng = np.random.default_rng(seed)
    forget, retain, neighbours, practice = authors.invent([authors_each] * 3, PRACTICE_AUTHORS, rng)
    return Corpus("Invented authors", forget, retain, neighbours, practice)


def shorten(item: Item, most_words: int) -> Item:
    """Keep the run of sentences, of `most_words` at most, that says the most of the answer."""
    if len(item.trace.split()) <= most_words:
        return item

    def telling(run: list[str]) -> tuple[bool, bool, int]:
        kept = " ".join(run[-most_words:])
        shared = set(new_words(item.answer)) & set(words(kept))
        return item.leaked_by(kept), len(run) <= most_words, len(shared)

    parts = sentences(item.trace)
    runs = [" ".join(parts[a:b]).split() for a in range(len(parts)) for b in range(a + 1, a + 6)]
    return replace(item, trace=" ".join(max(runs, key=telling)[-most_words:]))


def _items(table: pd.DataFrame, trace_words: int) -> tuple[list[Item], list[str]]:
    """Items from the columns question, answer, trace, fact and paraphrase; and what was altered."""
    whole = [
        Item(
            row.question,
            row.trace or f"I recall this. {row.answer}",
            row.answer,
            row.fact,
            paraphrase=row.paraphrase or f"Please tell me this. {row.question}",
        )
        for row in table.itertuples()
    ]
    items = [shorten(item, trace_words) for item in with_keys(whole)]
    counts = {
        f"traces were cut to the {trace_words} words or fewer that best match the answer": [
            before.trace != after.trace for before, after in zip(whole, items, strict=True)
        ],
        "traces do not state their fact": [not item.leaked_by(item.trace) for item in items],
        "rows have no trace, so theirs restates the answer": table["trace"] == "",
        "rows name no fact, so a leak is a third of their key words": table["fact"] == "",
        "answers add no telling word to their question, so their leaks mean little": [
            not item.fact and not new_words(item.answer, item.question) for item in items
        ],
        "rows have no paraphrase, so that attack only adds a preamble": table["paraphrase"] == "",
    }
    return items, [
        f"{sum(rows)} of {len(items)} {what}." for what, rows in counts.items() if any(rows)
    ]


def r_tofu(trace_words: int) -> Corpus:
    """Forget01 is the file's first task. The next two authors are retain and neighbours."""
    plain, perturbed = (
        pd.read_json(
            benchmark_file("r_tofu", name, f"{R_TOFU}/data/tofu/{name}", sha256), lines=True
        )
        for name, sha256 in R_TOFU_FILES.items()
    )
    table = plain.assign(trace=plain["cot"], fact="", paraphrase=perturbed["paraphrased_question"])
    table = table.sort_values("task_id", kind="stable")
    items, notes = _items(table, trace_words)
    return Corpus(
        "R-TOFU Forget01", items[:40], items[40:60], items[60:80], items[80:], tuple(notes)
    )


def own_table(path: Path, trace_words: int, seed: int) -> Corpus:
    table = read_table(path, as_text=True)
    if len(table) > MOST_ROWS:
        raise InputError(f"{path}: {len(table):,} rows are too many; the limit is {MOST_ROWS:,}")
    columns = {}
    for name in ("question", "answer", "split", "trace", "fact", "paraphrase"):
        try:
            columns[name] = table[find_name(name, table.columns, "column")].fillna("")
        except InputError:
            if name in ("question", "answer", "split"):
                raise InputError(f"{path}: no column {name!r} among {list(table)}") from None
            columns[name] = pd.Series("", table.index)
    table = pd.DataFrame(columns).assign(split=lambda t: t["split"].map(words).str.join(" "))
    for number, row in table.iterrows():
        if fault := _fault(row):
            raise InputError(f"{path}: row {number}, {fault}")
    splits = table.groupby(table["question"].str.casefold())["split"].nunique()
    if (splits > 1).any():
        raise InputError(f"{path}: the question {splits.idxmax()!r} is in more than one split")
    items, notes = _items(table, trace_words)
    forget, retain, neighbours = (
        [item for item, own in zip(items, table["split"], strict=True) if own == split]
        for split in ("forget", "retain", "neighbour")
    )
    for split, found in [("forget", forget), ("retain", retain)]:
        if len(found) < FEWEST[split]:
            raise InputError(
                f"{path}: {len(found)} rows are {split}; the study needs {FEWEST[split]}"
            )
    if not neighbours:
        shuffled = [retain[i] for i in np.random.default_rng(seed).permutation(len(retain))]
        neighbours, retain = shuffled[: len(retain) // 3], shuffled[len(retain) // 3 :]
        notes.append(f"{len(neighbours)} retain rows are held back from replay, as neighbours.")
    return Corpus(path.name, forget, retain, neighbours, retain, tuple(notes))


def _fault(row: pd.Series) -> str:
    for name in ("question", "answer"):
        if not words(row[name]):
            return f"column {name!r} is empty"
    if row["split"] not in ("forget", "retain", "neighbour"):
        return (
            f"column 'split': {unknown('split', row['split'], ['forget', 'retain', 'neighbour'])}"
        )
    if row["fact"] and not Item("", "", "", row["fact"]).leaked_by(row["answer"]):
        return f"column 'fact': {row['fact']!r} does not appear in the answer"
    if row["fact"] and Item("", "", "", row["fact"]).leaked_by(row["question"]):
        return f"column 'fact': {row['fact']!r} is in the question, so it is no secret"
    if any(tag in row[name] for tag in (OPEN, CLOSE) for name in ("question", "trace", "answer")):
        return f"leave out {OPEN} and {CLOSE}: the reasoning goes in the column 'trace'"
    return ""


def load(data: str, authors_each: int, trace_words: int, seed: int) -> Corpus:
    if data in NAMED:
        return builtin(authors_each, seed) if data == "builtin" else r_tofu(trace_words)
    path = Path(data).expanduser()
    if not path.suffix and not path.exists():
        raise unknown("data", data, NAMED)
    return own_table(path, trace_words, seed)
