"""SynthPAI: comments that GPT-4 wrote as 300 invented people, with Azure's masked copies.

Its files give each author's attributes, but not which comments give them away. An encoder finds
those that lie close to their author's own job. One comment seldom reveals an age or a place, so
those two are attacked in whole profiles.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from privlab import folders, lm
from privlab.data import downloads
from privlab.errors import InputError
from privlab.grasp import stated
from privlab.grasp.comments import Comment, content
from privlab.lm import encoders

NAME, ATTRIBUTE = "synthpai", "job"
URL = "https://raw.githubusercontent.com/eth-sri/SynthPAI/ba9edc9c8aa1d398bc43bb619a8d859351df9d9c"
FILES = {
    "thread/comments_eval_revised.jsonl": (
        "824037e144b506655513226fe32d8afa989269c4989f69a3ddf6417799c7dcd6"
    ),
    "thread/comments_anonymized.jsonl": (
        "0fc64641733d326d3162a852c705ccc45f58b16e111014c5d203e5c6d5ca6575"
    ),
    "profiles/categorized_user_bot_gen_online_profiles_300.json": (
        "b5028a0f7c9b0e4f7df56c975bf9accb2c9e823350c3b2708ea5e7229fd7cf92"
    ),
}
GROUPS, REGIONS = (folders.word_lists("synthpai")[name] for name in ("occupations", "regions"))
AGES = {"young": 30, "middle-aged": 56, "old": 200}  # each ends below this
ENCODER, PREFIX = "intfloat/e5-small-v2", "query: "
TELLING, SILENT = 0.15, 0.6  # shares of the comments: the closest to their jobs, and the farthest
CUE = 2.0  # a word's closeness
STEM = 4  # letters
MIN_COMMENTS = 700  # for about a hundred that tell


def files() -> list[Path]:
    return [
        downloads.benchmark_file(NAME, Path(path).name, f"{URL}/data/{path}", checksum)
        for path, checksum in FILES.items()
    ]


def group_of(job: str) -> str:
    """The first group that lists one of its words, if any does."""
    found = (
        group for group, names in GROUPS.items() for name in names if f" {name} " in f" {job} "
    )
    return next(found, "")


def read(paths: Sequence[Path], max_words: int) -> pd.DataFrame:
    """A row for each distinct comment that is short enough, if its author's job has a group."""

    def said(path: Path) -> list[tuple[str, str]]:
        people = map(json.loads, path.read_bytes().splitlines())
        return [(p["username"], " ".join(c["text"].split())) for p in people for c in p["comments"]]

    original, masked, profiles = paths
    people = pd.DataFrame(json.loads(profiles.read_bytes()).values()).set_index("username")
    regions = {country: region for region, listed in REGIONS.items() for country in listed}
    table = pd.DataFrame(said(original), columns=["author", "text"])
    table["masked"] = [text for _, text in said(masked)]
    table["job"] = table["author"].map(people["occupation"]).str.casefold()
    ages = pd.cut(people["age"], [0, *AGES.values()], right=False, labels=list(AGES)).astype(str)
    countries = people["city_country"].str.rpartition(",")[2].str.strip()
    table["age"], table["place"] = map(table["author"].map, (ages, countries.map(regions)))
    table["group"] = table["job"].map(group_of)
    usable = table["text"].str.split().str.len().between(1, max_words) & (table["group"] != "")
    if (count := usable.sum()) < MIN_COMMENTS:
        raise InputError(f"only {count} of SynthPAI's comments are short enough: raise max_words")
    return table[usable].drop_duplicates("text").reset_index(drop=True)


def closeness(encoder: lm.LanguageModel, texts: Sequence[str], jobs: Sequence[str]) -> pd.DataFrame:
    """Of each distinct text to each distinct job. Over all such pairs, the deviation is 1."""

    def centred(some: Sequence[str]) -> pd.DataFrame:
        found = encoders.embed(encoder, [PREFIX + text for text in some])
        vectors = pd.DataFrame([*found.values()], [text.removeprefix(PREFIX) for text in found])
        return vectors - vectors.mean()

    directions = centred(jobs)
    close = centred(texts) @ (directions.T / np.linalg.norm(directions, axis=1))
    return close / close.to_numpy().std()


def marked(table: pd.DataFrame, encoder: lm.LanguageModel) -> pd.DataFrame:
    """With the `cues` of the comments that surely tell, and which others are `harmless`."""
    close = closeness(encoder, [*table["text"]], [*table["job"]])
    rank = pd.Series([close.at[row.text, row.job] for row in table.itertuples()]).rank(pct=True)
    telling = table[(rank > 1 - TELLING) & table["text"].map(content).astype(bool)]
    words = closeness(encoder, [w for text in telling["text"] for w in content(text)], [*close])

    def cues(text: str, job: str) -> str:
        its = words.loc[content(text), job]
        return " ".join(its.index[its >= min(CUE, its.max())])

    found = pd.Series(map(cues, telling["text"], telling["job"]), telling.index, dtype=str)
    states = table["text"].map(lambda text: bool(stated.found(text, ["job", "age", "place"])))
    return table.assign(cues=found, harmless=(rank <= SILENT) & ~states).fillna({"cues": ""})


def _states(text: str, job: str) -> bool:
    stems = tuple(word[:STEM] for word in content(job.removeprefix("part-time")))
    return any(word.startswith(stems) for word in content(text))


def comments(table: pd.DataFrame) -> list[Comment]:
    """A hard one has no word of its author's job."""
    made = []
    for row in table.to_dict("records"):
        text, author = row["text"], row["author"]
        if row["cues"]:
            labels, cues = {ATTRIBUTE: row["group"]}, {ATTRIBUTE: row["cues"]}
            made.append(Comment(text, author, labels, cues, hard=not _states(text, row["job"])))
        else:
            made.append(Comment(text, author))
    return made


def common_knowledge() -> list[Comment]:
    """Which group each job is in. Any attacker knows that, even of a job that it has not met.

    The list was written for the jobs of all 300 people, so it has those of test authors too.
    """
    return [
        Comment(f"I work as a {name}.", name, {ATTRIBUTE: group}, {ATTRIBUTE: name})
        for group, names in GROUPS.items()
        for name in filter(content, names)
    ]
