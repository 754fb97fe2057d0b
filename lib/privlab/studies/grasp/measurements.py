"""The notebook's books: each method's rewrites and scores, computed as cached stages."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from privlab import lm, stats
from privlab.grasp import Anonymizer, examples, second_opinion
from privlab.grasp.comments import Comment
from privlab.grasp.probe import Probe
from privlab.grasp.roles import POINTS_AT, Roles
from privlab.grasp.self_refinement import refine
from privlab.grasp.teacher import State, Trajectory, most_private
from privlab.studies.grasp import attackers, baselines, forum, settings
from privlab.studies.grasp.datasets import Corpus
from privlab.studies.grasp.evaluation import EvalSet, Outcome
from privlab.studies.grasp.spec import ATTACKS, ZERO_SHOT
from privlab.suite.recording import Run

ROUNDS = 3


class Measurements:
    """Each dict is by method. A bare name means one round of rewriting, and `@` marks the rest."""

    def __init__(self, run: Run, corpus: Corpus) -> None:
        given = run.parameters
        self.run, self.corpus, self.seed = run, corpus, given["seed"]
        self.sizes, self.guards = settings.sizes_for(given), settings.reward_for(given)
        self.is_thorough = settings.is_thorough(given)
        self.teacher = settings.load_teacher(given, corpus)
        if not corpus.marked:
            test, validation = self._marked("test"), self._marked("validation")
            self.corpus = corpus = replace(corpus, test=test, validation=validation)
        self.eval_set = EvalSet(
            corpus.test, corpus.background, *settings.load_judges(given, corpus)
        )
        self.texts, self.harmless = self.eval_set.texts, [it.text for it in corpus.harmless]
        self.llm = settings.load_model(given, corpus)
        self.roles = Roles.of(self.llm, corpus.values)
        self.policies: dict[str, lm.Weights] = {}  # "sft" is also the adversary, and the judge
        self.outcomes: dict[str, Outcome] = {}
        self.results: dict[str, dict[str, stats.Estimate]] = {"majority": self.eval_set.floors()}
        self.rounds: dict[str, list[str]] = {}
        self.curves: dict[str, list[str]] = {}  # its variants, as training or the feedback goes on
        self.written: dict[str, pd.DataFrame] = {}  # for the test comments, then the harmless ones
        self.logs: dict[str, pd.DataFrame] = {}
        self.profiles: dict[str, pd.DataFrame] = {}
        self.opinion: Probe | None = None

    def _marked(self, part: str) -> list[Comment]:
        """Nobody knows a real text's cues, so the words that the teacher takes out stand in."""
        comments = getattr(self.corpus, part)
        found = self.trajectories(f"find cues in {part}", [comment.text for comment in comments])
        return list(map(examples.with_cues, comments, most_private(found)))

    def measure(self, name: str, rewrites: Sequence[str]) -> str:
        """Every method meets these same attackers and readers. Returns `name`.

        Any rewrites beyond those of the test comments are of the harmless ones.
        """
        tested, others = list(rewrites)[: len(self.texts)], list(rewrites)[len(self.texts) :]
        self.outcomes[name] = outcome = self.eval_set.evaluate(tested)
        original = self.outcomes.get("original", outcome)
        self.results[name] = self.eval_set.estimates(outcome)
        self.note(name, overall=self.eval_set.overall(outcome, original, original))
        if others:
            changed = [text != it for text, it in zip(self.harmless, others, strict=True)]
            self.note(name, harmless_changed=stats.share(changed))
        return name

    def note(self, name: str, **estimates: stats.Estimate) -> None:
        self.results.setdefault(name, {}).update(estimates)

    def trajectories(self, name: str, texts: Sequence[str]) -> list[Trajectory]:
        """The teacher's. Generated posts that are added to real data come with their own."""
        script = {} if self.corpus.name == forum.NAME else self.corpus.script
        asked = [text for text in texts if text not in script]
        found = iter(self.run.stage(name, baselines.as_tuples, self.teacher, asked))
        scripted = forum.ScriptedTeacher(script, forum.EVERY_VALUE)
        return [
            scripted.trajectories([text])[0] if text in script else [State(*s) for s in next(found)]
            for text in texts
        ]

    def refined(
        self, name: str, policy: lm.Weights, texts: list[str], rounds: int, points_at: float
    ) -> list[pd.DataFrame]:
        given = self.roles, self.policies["sft"], policy, texts, self.guards, rounds, points_at
        return self.run.stage(name, refine, *given)

    def measure_rounds(self, name: str, policy: lm.Weights) -> None:
        self.policies[name] = policy
        done = self.refined(name, policy, self.texts + self.harmless, ROUNDS, POINTS_AT)
        self.rounds[name] = [name, *(f"{name}@round{number}" for number in range(2, ROUNDS + 1))]
        for variant, written in zip(self.rounds[name], done, strict=True):
            self.written[self.measure(variant, [*written["rewrite"]])] = written

    def measure_once(
        self, name: str, policy: lm.Weights, rounds: int = 1, points_at: float = POINTS_AT
    ) -> str:
        """The last round alone, and on the test comments alone."""
        done = self.refined(name, policy, self.texts, rounds, points_at)
        return self.measure(name, [*done[-1]["rewrite"]])

    def last(self, name: str) -> str:
        """A method at its last round."""
        return self.rounds.get(name, [name])[-1]

    def anonymizer(self, name: str) -> Anonymizer:
        if not self.opinion:
            encoder, data = settings.load_opinion(self.run.parameters, self.corpus), self.corpus
            given = encoder, data.studied, data.validation, data.values
            self.opinion = Probe(encoder, **self.run.stage("second opinion", _learnt, *given))
        tokens = examples.piece_tokens(self.llm, self.corpus.train)
        weights = self.policies["sft"], self.policies[name]
        return Anonymizer(self.roles, *weights, self.guards, tokens, self.opinion)

    def flag(self, name: str) -> None:
        """Add how many rewrites are flagged, and how safe the rest are, at first and at last."""
        for variant in (name, self.last(name)):
            written = self.written[variant]
            flags = self.run.stage(f"flag {variant}", _flagged, self.anonymizer(name), written)
            own = ~written["sound"] | pd.Series(map(bool, self.roles.guesses(written)))
            self._note_flags(variant, flags)
            self.note(variant, self_passed_attacker_accuracy=self._unless(variant, [*own]))

    def measure_saved(self, name: str) -> None:
        """What a user gets: with identifiers replaced, slips undone and words chosen again."""
        given = self.anonymizer(name), self.texts + self.harmless
        rewrites, flags = zip(*self.run.stage("rewrite as saved", _rewritten, *given), strict=True)
        self._note_flags(self.measure(f"{name}@saved", rewrites), flags)

    def _unless(self, name: str, flags: Sequence[bool]) -> stats.Estimate:
        """The attacker's accuracy on the rewrites that have no flag."""
        cases = self.eval_set.cases
        passed = cases[[not flags[number] for number in cases["number"]]]
        return attackers.accuracy(passed, self.outcomes[name].right[ATTACKS[0]])

    def _note_flags(self, name: str, flags: Sequence[bool]) -> None:
        self.note(
            name,
            flagged=stats.share(flags[: len(self.texts)]),
            harmless_flagged=stats.share(flags[len(self.texts) :]),
            unflagged_attacker_accuracy=self._unless(name, flags),
        )

    def attack_zero_shot(self, *names: str) -> None:
        for name in names:
            found = self.eval_set.attack_zero_shot(self.outcomes[name], self.corpus.values)
            self.note(name, **{ZERO_SHOT: found})
        self.note("majority", **{ZERO_SHOT: self.results["majority"][ATTACKS[0]]})

    def gap(self, first: str, second: str, **how: Any) -> stats.Estimate:
        """An attacker's accuracy on the first, minus that on the second."""
        return self.eval_set.gap(self.outcomes[first], self.outcomes[second], **how)

    def overall(self, first: str, second: str, hard: bool = False) -> stats.Estimate:
        of = self.outcomes
        return self.eval_set.overall(of[first], of[second], of["original"], hard)

    def lead(self, name: str, rival: Sequence[str]) -> stats.Estimate:
        """How much more the rival's curve leaks, at `name`'s utility."""
        curve = [self.outcomes[it] for it in ["original", *rival]]
        return self.eval_set.lead_at_equal_utility(self.outcomes[name], curve)

    def record(self) -> None:
        logs = {name: log.drop(columns="group").to_dict("list") for name, log in self.logs.items()}
        if self.corpus.name == forum.NAME and "grasp" in logs:  # no file may hold a user's text
            logs["grasp"] = self.logs["grasp"].to_dict("list")
        self.run.series |= {"training": logs, "curves": self.curves}
        for name, estimates in self.results.items():
            self.run.record(name, **estimates)


def _learnt(*given: Any) -> dict[str, Any]:
    return second_opinion.fit(*given).learnt()


def _rewritten(anonymizer: Anonymizer, texts: list[str]) -> list[tuple[str, bool]]:
    return [(it.text, bool(it.flags)) for it in anonymizer.rewrite(texts, ROUNDS)]


def _flagged(anonymizer: Anonymizer, written: pd.DataFrame) -> list[bool]:
    with anonymizer.roles.llm.using(anonymizer.frozen):
        return list(map(bool, anonymizer.flags(written)))
