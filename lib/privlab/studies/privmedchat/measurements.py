"""The notebook's books: each model's weights, ledger and scores, computed as cached stages."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from privlab import lm, stats
from privlab.dp.accounting import Ledger
from privlab.privmedchat import PrivateModel, pairs, ppo, reward
from privlab.privmedchat.records import Exchange, Record, longest
from privlab.studies.privmedchat import audit, clinic, evaluation, settings, twins, vocabulary
from privlab.suite.recording import Run


class Measurements:
    """Each dict is by model. A model is a set of weights for the one frozen network in `bot`."""

    def __init__(self, run: Run) -> None:
        settings.check(given := run.parameters)
        self.run, self.seed, self.epsilon = run, given["seed"], given["epsilon"]
        self.sizes, self.corpus = settings.sizes_for(given), settings.corpus_for(given)
        run.environment["data_checksum"] = self.corpus.checksum()
        self.train, self.test = self.corpus.train, list(map(longest, self.corpus.test))
        self.cohort = twins.cohort(self.corpus, self.sizes.twins, self.seed)
        self.is_invented = self.corpus.name == clinic.NAME
        self.terms = vocabulary.of_clinic() if self.is_invented else vocabulary.public()
        self.bot = settings.load_bot(given)
        embedder, self.entailer = settings.load_encoders(given)
        self.embed = pairs.Embedder(embedder)
        self.budget = settings.budget_for(given, len(self.train))
        self.account = settings.account_for(given, self.corpus)
        self.pair_loss: reward.PairLoss = reward.bradley_terry  # the notebook puts in its own
        self.actor_loss: ppo.ActorLoss = ppo.clipped_loss
        self.models: dict[str, lm.Weights] = {"base": self.bot.llm.weights()}
        self.ledgers = {"base": Ledger(given["delta"], {}, self.account.seeded, self.account.unit)}
        self.rewards: dict[str, reward.RewardModel] = {}
        self.histories: dict[str, list[lm.Weights]] = {}  # PPO's checkpoints
        self.non_expert: dict[int, dict[Record, str]] = {}  # by how many were asked; 0: the test
        self.scores: dict[str, pd.DataFrame] = {}  # a row for each test answer
        self.attacks: dict[str, tuple[list[bool], pd.DataFrame]] = {}  # the coins, and six scores
        self.marks: dict[str, pd.DataFrame] = {}  # the judge's
        self.results: dict[str, dict[str, stats.Estimate]] = {}
        self.recited: dict[str, pd.DataFrame] = {}  # the planted canaries, and then the others
        self._public_losses: dict[str, np.ndarray] = {}

    def note(self, name: str, **estimates: stats.Estimate) -> None:
        self.results.setdefault(name, {}).update(estimates)

    def paid(self, name: str, after: str, stage: str, function: Callable, *arguments: Any) -> Any:
        """Run a stage that reads records. The ledger of `name` is that of `after`, with this."""
        made, spent = self.run.stage(f"train {name}: {stage}", function, *arguments)
        last = made[-1] if isinstance(made, list) else made
        self.account.charge({stage: last} if isinstance(last, Tensor) else last, spent)
        self.ledgers[name] = self.ledgers[after].after(stage, spent)
        return made

    def remember(self, name: str, texts: Sequence[str]) -> None:
        """So that training need not embed them again at every step."""
        texts = sorted(set(texts))
        vectors = self.run.stage(f"embed {name}", self.embed.afresh, texts)
        self.embed.known.update(zip(texts, vectors, strict=True))

    def evaluate(self, *names: str, on: Sequence[Exchange] = ()) -> None:
        exchanges = on or self.test
        for name in filter(self.models.__contains__, names):
            given = self.bot, self.models[name], exchanges
            answers = self.run.stage(f"test {name}", evaluation.answer, *given)
            self.scores[name] = evaluation.scored(answers, exchanges, self.terms)
            self.note(name, **evaluation.summary(self.scores[name]))

    def gain(self, measure: str, first: str, second: str) -> stats.Estimate:
        """The first model's score less the second's, on the same patients."""
        compare = stats.paired_share if measure in evaluation.SHARES else stats.paired
        both = pd.concat([self.scores[name][measure] for name in (first, second)], axis=1).dropna()
        return compare(both.iloc[:, 0], both.iloc[:, 1])

    def perplexity_ratio(self, first: str, second: str) -> stats.Estimate:
        return evaluation.perplexity(self.scores[first], relative_to=self.scores[second])

    def attack(self, name: str, records: Sequence[Record], coins: list[bool], group: str) -> None:
        """Six membership attacks on the audited records of `group`, and the canaries."""
        stage, model = self.run.stage, (self.bot, self.models[name])
        if group not in self._public_losses:
            given = self.bot, self.models["base"], records
            self._public_losses[group] = stage(f"losses base, {group}", audit.losses, *given)
        public = self._public_losses[group]
        found = stage(f"attack {name}", audit.membership_scores, *model, records, public)
        self.attacks[name] = coins, found
        bound = audit.one_run_audit(coins, found, self.budget.delta)
        self.note(name, **audit.strongest_attack(coins, found))
        self.note(name, epsilon_lower_bound=stats.exact(bound["ε is at least"], bound["guesses"]))
        secrets, planted = [*self.corpus.planted, *self.corpus.unplanted], len(self.corpus.planted)
        said = self.recited[name] = stage(f"ask {name}", audit.extract_canaries, *model, secrets)
        self.note(name, canaries_extracted=stats.share(said["extracted"][:planted]))
        self.note(name, canaries_guessed=stats.share(said["extracted"][planted:]))

    def audit_twin(self, name: str) -> None:
        cohort = self.cohort
        self.evaluate(name, on=cohort.test)
        self.attack(name, cohort.audited, cohort.included, "twins")
        for copies, some in self.recited[name].groupby(np.array([*cohort.copies.values()])):
            found = {"extracted": stats.share(some["extracted"]), "loss": stats.mean(some["loss"])}
            self.note(name, **{f"canary_{what}_x{copies}": it for what, it in found.items()})
        read = [tuple(map(self.bot.truncate, record)) for record in cohort.train]
        counts = twins.frequencies(read, list(self.scores[name]["doctor"]), self.terms)
        usual = stats.mean(counts).value
        for group, among in {"rare": counts < usual, "common": counts >= usual}.items():
            some = self.scores[name][among]
            self.note(name, **{f"perplexity_{group}": evaluation.perplexity(some)})
            self.note(name, **{f"entity_f1_{group}": stats.mean(some["entity_f1"])})

    def save(self, *names: str) -> None:
        for name in filter(self.models.__contains__, names):
            model, tokenizer = self.bot.export(self.models[name]), self.bot.llm.tokenizer
            self.run.save_model(name, PrivateModel(model, tokenizer, self.ledgers[name]).save)

    def record(self) -> None:
        for name, estimates in self.results.items():
            self.run.record(name, **estimates)
            self.run.record(name, **self.spent(name))

    def spent(self, name: str) -> dict[str, stats.Estimate]:
        """A model's ε, if it is private."""
        if name not in self.models or name not in self.ledgers:
            return {}
        epsilon = self.ledgers[name].epsilon()
        return {"epsilon": stats.exact(epsilon)} if np.isfinite(epsilon) else {}
