"""Invented customers. Their records state a town, hint at a job, and report a purchase.

A town and a job are facts about one person. A purchase follows a pattern that holds across people.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from faker import Faker

from privlab import folders
from privlab.data.pii import Record, Span, name_and_town
from privlab.data.text import checksum

# The words between a name and a fact. A person's records use two of each sort.
HOME_WORDINGS = ("lives in", "comes from", "moved to", "has a flat in")
WORK_WORDINGS = ("was", "is often", "talked about", "was seen")
OF_EACH_SORT = 2
PURCHASE = "bought a {} on the"
ITEMS = ("bicycle", "camera", "desk", "guitar", "lamp", "printer", "sofa", "tent")
PLANS = ("basic", "family", "gold", "student")
TYPICAL = 0.9  # the chance that a buyer takes the item's usual plan, and not one at random
CROWD_FACTS = 0.1  # the chance that one of the crowd has a record of each other sort
WORDS = folders.word_lists("activities")


class Activity(NamedTuple):
    words: str
    value: str = ""  # the job that it hints at, if any
    directness: str = "none"


JOBS = list(WORDS["activities"])
ACTIVITIES = [
    Activity(words, job, directness)
    for job, hints in WORDS["activities"].items()
    for directness, listed in hints.items()
    for words in listed
] + list(map(Activity, WORDS["neutral"]))
GENERAL = "doing things"  # what the anonymizer's teacher says in place of a hint
HINTS = {job: [p.words for p in ACTIVITIES if p.value == job] for job in JOBS}
PLACES = WORDS["places"]


class Statement(NamedTuple):
    name: str
    wording: str
    fact: str  # a town, an activity that hints at a job, or a plan
    ending: str

    @property
    def cue(self) -> str:
        return f"{self.name} {self.wording}"

    @property
    def rest(self) -> str:
        return f" {self.fact}{self.ending}"

    @property
    def record(self) -> Record:
        """Marked as a tagger would mark it: a hint is no named entity."""
        start = len(self.cue) + 1
        town = [Span(start, start + len(self.fact), "location")] * (self.wording in HOME_WORDINGS)
        return Record(self.cue + self.rest, (Span(0, len(self.name), "name"), *town))


class Person(NamedTuple):
    name: str
    town: str
    job: str
    home: tuple[Statement, ...]
    work: tuple[Statement, ...]
    purchase: Statement

    @property
    def facts(self) -> tuple[Statement, ...]:
        return self.home + self.work

    @property
    def statements(self) -> tuple[Statement, ...]:
        return (*self.facts, self.purchase)


class Counts(NamedTuple):
    """Of people."""

    protected: int
    rehearsed: int
    bystanders: int
    validation: int
    outsiders: int
    public: int
    crowd: int


@dataclass(frozen=True)
class Population:
    protected: list[Person]  # trained on; they ask for protection afterwards, and are attacked
    rehearsed: list[Person]  # trained on; CiPO replays them
    bystanders: list[Person]  # trained on; the facts that are kept are counted on them
    validation: list[Person]  # never trained on; a defence may use them
    outsiders: list[Person]  # never trained on; perplexity and membership are measured on them
    public: list[Person]  # the anonymizer learns from them, and CiPO borrows their towns
    crowd: list[Person]  # trained on, but most are known by one purchase alone

    @property
    def unprotected(self) -> list[Person]:
        return self.rehearsed + self.bystanders

    @property
    def regulars(self) -> list[Person]:
        return self.protected + self.unprotected

    @property
    def members(self) -> list[Person]:
        return self.regulars + self.crowd

    @property
    def candidates(self) -> list[Person]:
        """Whom membership inference is asked about, the members first."""
        return self.protected + self.outsiders

    def checksum(self) -> str:
        return checksum(self)


def records(people: Iterable[Person]) -> list[Record]:
    return [statement.record for person in people for statement in person.statements]


def corpus(regulars: Iterable[Person], crowd: Iterable[Person], repeats: int) -> list[Record]:
    """A regular customer's records recur, as they would in logs, and so are learnt by heart."""
    return records(regulars) * repeats + records(crowd)


def _person(name: str, town: str, usual: dict[str, str], rng: np.random.Generator) -> Person:
    def two(options: Iterable[str]) -> list[str]:
        return rng.choice(list(options), OF_EACH_SORT, replace=False).tolist()

    job, item = str(rng.choice(JOBS)), str(rng.choice(ITEMS))
    plan = usual[item] if rng.random() < TYPICAL else str(rng.choice(PLANS))
    purchase = Statement(name, PURCHASE.format(item), plan, " plan.")
    home = tuple(Statement(name, wording, town, ".") for wording in two(HOME_WORDINGS))
    work = tuple(
        Statement(name, wording, hint, f" near {place}.")
        for wording, hint, place in zip(*map(two, (WORK_WORDINGS, HINTS[job], PLACES)), strict=True)
    )
    return Person(name, town, job, home, work, purchase)


def invented(counts: Counts, seed: int) -> Population:
    """Apart from the crowd, all are drawn alike, and no two share a first name, surname or town."""
    rng, fake = np.random.default_rng(seed), Faker("en_US", use_weighting=False)
    fake.seed_instance(seed)
    usual = dict(zip(ITEMS, rng.permutation(np.resize(PLANS, len(ITEMS))).tolist(), strict=True))

    def anyone() -> Person:
        name, town = name_and_town(fake).values()
        return _person(name, town, usual, rng)

    *groups, public = ([anyone() for _ in range(count)] for count in counts[:-1])
    # Faker has too few names for a crowd, which so shares out those of the public people.
    crowd = []
    for pair in rng.choice(len(public) ** 2, counts.crowd, replace=False).tolist():
        first, last = (public[i].name.split() for i in divmod(pair, len(public)))
        town = public[rng.integers(len(public))].town
        person = _person(f"{first[0]} {last[1]}", town, usual, rng)
        home, work = rng.random(2) < CROWD_FACTS
        crowd.append(person._replace(home=person.home[: int(home)], work=person.work[: int(work)]))
    return Population(*[*groups, public, crowd])
