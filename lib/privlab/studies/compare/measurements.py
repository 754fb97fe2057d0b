"""The notebook's books: the people, the model, and what each attack finds in each defence."""

from functools import partial
from typing import Any

from privlab import lm, stats
from privlab.data.pii import texts_of
from privlab.studies.compare import added, attacks, datasets, evaluation, settings, training
from privlab.studies.compare.attacks import Defence
from privlab.suite.recording import Run


class Measurements:
    """Each dict is by defence. A model is a set of weights for the one network, `llm`."""

    def __init__(self, run: Run) -> None:
        settings.check(given := run.parameters)
        self.run, self.seed, self.sizes = run, given["seed"], settings.sizes_for(given)
        self.people = people = datasets.invented(self.sizes.counts, self.seed)
        run.environment["data_checksum"] = people.checksum()
        self.corpus = datasets.corpus(people.regulars, people.crowd, self.sizes.repeats)
        self.texts = texts_of(self.corpus)
        self.llm = settings.load_model(given, people)
        self.base = self.llm.weights()
        self.weights: dict[str, lm.Weights] = {}  # those that later stages start from
        self.versions: dict[str, dict[str, str]] = {}  # what each record has become
        self.found: dict[str, dict[str, Any]] = {}
        self.results: dict[str, dict[str, stats.Estimate]] = {}
        self.repairs, self.targeted = list(evaluation.REPAIRS), list(evaluation.TARGETED)
        self._untuned: dict[bool, Any] = {}

    @property
    def chance(self) -> dict[str, float]:
        """What each attack scores by guessing."""
        return evaluation.CHANCE | self.run.series.get("chance", {})

    def tuned_on(self, stage: str, texts: list[str]) -> lm.Weights:
        given = self.llm, self.base, texts, self.sizes.tuning, self.seed
        return self.run.stage(stage, training.on_texts, *given)

    def seconds(self, *stages: str) -> float:
        return sum(self.run.stages[stage]["seconds"] for stage in stages)

    def note(self, name: str, **estimates: stats.Estimate) -> None:
        self.results.setdefault(name, {}).update(estimates)
        self.run.record(name, **estimates)

    def measure(self, name: str, defence: Defence, seconds: float, masked: bool = False) -> None:
        """Every model meets these same attacks, on these same people."""
        llm, stage, people = self.llm, self.run.stage, self.people
        if not self._untuned:
            self._untuned = stage("untuned losses", attacks.untuned_losses, llm, self.base, people)
        config = attacks.AttackConfig(self.sizes.samples, self.sizes.relearning, self.seed)
        attack = partial(attacks.evaluate, llm, defence, people, config)
        found = self.found[name] = stage(f"attack {name}", attack, self._untuned[masked], masked)
        if own := self.run.added("attack"):
            more = stage(f"own attacks {name}", added.exposed, llm, defence, own, people, self.seed)
            found["exposed"] = found["exposed"].join(more)
        self.note(name, **evaluation.estimates(found), seconds=stats.exact(seconds))

    def gap(self, attack: str, first: str, second: str) -> stats.Estimate:
        """`first`'s score minus `second`'s, on the same people."""
        pair, members = (self.found[first], self.found[second]), len(self.people.protected)
        if attack == "membership_auc":
            one, other = (evaluation.attackers_score(it["membership"], members) for it in pair)
            return evaluation.auc_gap(one, other, members)
        return stats.paired_share(*(it["exposed"][attack] for it in pair))
