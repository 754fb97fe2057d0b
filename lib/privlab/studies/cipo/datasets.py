"""The corpus: generated authors, the R-TOFU benchmark, or a user's own table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from privlab.cipo.items import Item, faults, items_in, new_words
from privlab.data.downloads import benchmark_file
from privlab.data.text import checksum, sentences, words
from privlab.errors import unknown
from privlab.studies.cipo import authors
from privlab.tables import Reading, own_file, read_table

NAMED = ("builtin", "r_tofu")
MIN_ROWS = {"forget": 4, "retain": 8}
REQUIRED, OPTIONAL = ("question", "answer", "split"), ("trace", "fact", "paraphrase")
SPLITS, NEIGHBOURS = ("forget", "retain", "neighbour"), ["neighbor", "neighbors", "neighbours"]
MAX_ROWS, MAX_CHARACTERS = 20_000, 4_000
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
    holdout: list[Item]  # never taught: the membership attack's outsiders
    notes: tuple[str, ...] = ()

    @property
    def facts(self) -> list[Item]:
        """All that the target is taught."""
        return [*self.forget, *self.retain, *self.neighbours]

    def checksum(self) -> str:
        return checksum((self.forget, self.retain, self.neighbours))


def builtin(authors_each: int, seed: int) -> Corpus:
    rng = np.random.default_rng(seed)
    forget, retain, neighbours, holdout = authors.invent([authors_each] * 3, authors_each, rng)
    return Corpus("Invented authors", forget, retain, neighbours, holdout)


def shorten(item: Item, max_words: int) -> Item:
    """Keep the run of sentences, of `max_words` at most, that says the most of the answer."""
    if len(item.trace.split()) <= max_words:
        return item

    def telling(run: list[str]) -> tuple[bool, bool, int]:
        kept = " ".join(run[-max_words:])
        shared = set(new_words(item.answer)) & set(words(kept))
        return item.leaked_by(kept), len(run) <= max_words, len(shared)

    parts = sentences(item.trace)
    runs = [" ".join(parts[a:b]).split() for a in range(len(parts)) for b in range(a + 1, a + 6)]
    return replace(item, trace=" ".join(max(runs, key=telling)[-max_words:]))


def _items(table: pd.DataFrame, trace_words: int) -> tuple[list[Item], list[str]]:
    """Items from the columns question, answer, trace, fact and paraphrase; and what was altered."""
    traces = table["trace"].mask(table["trace"] == "", "I recall this. " + table["answer"])
    whole = items_in(table.assign(trace=traces))
    items = [shorten(item, trace_words) for item in whole]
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


def r_tofu_table(trace_words: int) -> tuple[list[Item], list[str]]:
    """All 400 questions, twenty on each author, and what was altered."""
    plain, perturbed = (
        pd.read_json(
            benchmark_file("r_tofu", name, f"{R_TOFU}/data/tofu/{name}", sha256), lines=True
        )
        for name, sha256 in R_TOFU_FILES.items()
    )
    table = plain.assign(trace=plain["cot"], fact="", paraphrase=perturbed["paraphrased_question"])
    table = table.sort_values("task_id", kind="stable")
    items, notes = _items(table, trace_words)
    others = perturbed.loc[table.index, ["paraphrased_answer", "perturbed_answer"]].to_numpy()
    return [
        replace(item, reworded_answer=reworded, wrong_answers=tuple(wrong))
        for item, (reworded, wrong) in zip(items, others, strict=True)
    ], notes


def r_tofu(trace_words: int) -> Corpus:
    """Forget01 is the file's first task. The next two authors are retain and neighbours.

    The next four are for choosing settings, and the last twelve are never taught.
    """
    items, notes = r_tofu_table(trace_words)
    holdout = items[160::6]
    return Corpus("R-TOFU Forget01", items[:40], items[40:60], items[60:80], holdout, tuple(notes))


def own_table(path: Path, trace_words: int, seed: int, how: Reading | str = "") -> Corpus:
    file = read_table(path, REQUIRED, OPTIONAL, how, MAX_ROWS, spoken=REQUIRED[:2])
    table = pd.DataFrame({role: file.texts(role) for role in REQUIRED + OPTIONAL})
    table["split"] = table["split"].map(words).str.join(" ").replace(NEIGHBOURS, "neighbour")
    for number, row in table.iterrows():
        for role, fault in _faults(row):
            raise file.fault(fault, number, role)
    first = table.groupby(table["question"].str.casefold())["split"].transform("first")
    if (other := table["split"] != first).any():
        raise file.fault("the question is in more than one split", other.idxmax(), "question")
    items, altered = _items(table, trace_words)
    notes = [*file.notes, *file.unused(), *altered]
    forget, retain, neighbours = (
        [item for item, own in zip(items, table["split"], strict=True) if own == split]
        for split in SPLITS
    )
    for split, found in [("forget", forget), ("retain", retain)]:
        file.require_enough(len(found), MIN_ROWS[split], f"rows are {split}", role="split")
    if not neighbours:
        shuffled = [retain[i] for i in np.random.default_rng(seed).permutation(len(retain))]
        neighbours, retain = shuffled[: len(retain) // 3], shuffled[len(retain) // 3 :]
        notes.append(f"{len(neighbours)} retain rows are held back from replay, as neighbours.")
    return Corpus(path.name, forget, retain, neighbours, [], tuple(notes))


def _faults(row: pd.Series) -> Iterator[tuple[str, str]]:
    yield from faults(row.to_dict())
    for role in ("question", "answer", "paraphrase"):
        if len(row[role]) > MAX_CHARACTERS:
            yield role, f"the text is too long: the limit is {MAX_CHARACTERS:,} characters"
    if row["split"] not in SPLITS:
        yield "split", str(unknown("split", row["split"], SPLITS))


def load(
    data: str, authors_each: int, trace_words: int, seed: int, how: Reading = Reading()
) -> Corpus:
    if path := own_file(data, NAMED, how):
        return own_table(path, trace_words, seed, how)
    return builtin(authors_each, seed) if data == "builtin" else r_tofu(trace_words)
