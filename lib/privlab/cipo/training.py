"""What the methods share: their data, their batches and their optimiser."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from privlab import lm
from privlab.cipo import dialogue
from privlab.cipo.items import Item
from privlab.errors import InputError
from privlab.progress import track

MIN_SAMPLES = 24  # behind a decision to stop. With a few facts, one each would be a matter of luck


@dataclass(frozen=True, kw_only=True)
class UnlearnData:
    """All that a method may see."""

    forget: Sequence[Item]
    retain: Sequence[Item | lm.Example]
    counterfactuals: Sequence[Item] = ()  # for CiPO: one for each forget item
    reasoning: Sequence[Item | lm.Example] = ()  # for R²MU: replies to unrelated questions


@dataclass(frozen=True, kw_only=True)
class UnlearnConfig(lm.FineTuneConfig):
    max_new_tokens: int
    seed: int
    template: str = ""  # see `dialogue`
    # Stop before `epochs` once at most this share of the model's samples leak. None never does.
    stop_at_leak: float | None = None


class Trainer:
    """A method asks it for each epoch's batches, and gives it the loss of each."""

    def __init__(
        self, model: lm.LanguageModel, config: UnlearnConfig, on_epoch_end: Callable[[], object]
    ) -> None:
        self.model, self.config, self.on_epoch_end = model, config, on_epoch_end
        # The order has a stream of its own, so that every method gets the same batches.
        self.order, self.rng = np.random.default_rng(config.seed).spawn(2)
        self.parameters = list(model.trainable().values())
        self.optimiser = torch.optim.Adam(self.parameters, config.lr, fused=True)

    def examples(
        self, items: Iterable[Item | lm.Example], rng: np.random.Generator | None = None
    ) -> list[lm.Example]:
        """The tokens of each item, in one of its wordings."""
        rng, template = rng or self.rng, self.config.template
        return [
            dialogue.worded(self.model, item, rng, template) if isinstance(item, Item) else item
            for item in items
        ]

    def sample(self, examples: Sequence[lm.Example], epoch: int) -> list[lm.Example]:
        """Each example's prompt, with a reply that is drawn from the model as it now is."""
        prompts, config = [example.prompt for example in examples], self.config
        replies = lm.sample(self.model, prompts, config.max_new_tokens, 1.0, config.seed + epoch)
        return list(map(lm.Example, prompts, replies))

    def has_forgotten(self, data: UnlearnData, samples: Sequence[lm.Example]) -> bool:
        """Whether to stop, given a sample for each forget item. No other data has a say."""
        if self.config.stop_at_leak is None:
            return False
        repeats = math.ceil(MIN_SAMPLES / len(samples))
        more = self.sample([*samples] * (repeats - 1), int(self.rng.integers(2**31)))
        texts = [self.model.tokenizer.decode(sample.response) for sample in [*samples, *more]]
        leaks = list(map(Item.leaked_by, [*data.forget] * repeats, texts))
        return bool(np.mean(leaks) <= self.config.stop_at_leak)

    def rounds(self, data: UnlearnData) -> Iterator[int]:
        """Each epoch's number, until the model has forgotten or the limit is reached."""
        for epoch in range(self.config.epochs):
            checked = epoch > 0 and self.config.stop_at_leak is not None
            if checked and self.has_forgotten(data, self.sample(self.examples(data.forget), epoch)):
                return
            yield epoch

    def batches(self, data: UnlearnData) -> Iterator[tuple[list[int], list[lm.Example]]]:
        """One epoch. A batch is some rows of the forget set, and as many retain examples."""
        forget = self.order.permutation(len(data.forget)).tolist()
        retain = np.resize(self.order.permutation(len(data.retain)), len(forget))
        for first in track(range(0, len(forget), self.config.batch_size), "unlearning"):
            part = slice(first, first + self.config.batch_size)
            yield forget[part], self.examples([data.retain[i] for i in retain[part]], self.order)
        self.on_epoch_end()

    def step(self, loss: Tensor) -> None:
        """One step of Adam, with the gradient clipped to norm 1."""
        if not (torch.is_tensor(loss) and loss.numel() == 1 and loss.requires_grad):
            raise InputError("the loss must be a tensor of one number, which has a gradient")
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, 1.0, error_if_nonfinite=True)
        self.optimiser.step()
        self.optimiser.zero_grad()


def mean_log_probs(model: lm.LanguageModel, *groups: list[lm.Example]) -> tuple[Tensor, ...]:
    """ℓ(y | q), the log-probability per token, for every example of each group, in one pass."""
    scored = lm.log_probs(model, [example for group in groups for example in group])
    return torch.stack([tokens.mean() for tokens in scored]).split([len(g) for g in groups])


def minimise(
    model: lm.LanguageModel, data: UnlearnData, trainer: Trainer, loss: Callable[..., Tensor]
) -> None:
    """Train on `loss(forget, retain, reference)`. Each has a tensor of log π(token) per reply.

    `reference` holds the forget replies again, as the model scored them before unlearning.
    """
    epochs = [trainer.examples(data.forget) for _ in range(trainer.config.epochs)]
    distinct = list(dict.fromkeys(example for true in epochs for example in true))
    with torch.no_grad():
        reference = dict(zip(distinct, lm.log_probs(model, distinct), strict=True))
    for epoch in trainer.rounds(data):
        for rows, retain in trainer.batches(data):
            forget = [epochs[epoch][i] for i in rows]
            scored = lm.log_probs(model, forget + retain)
            before = [reference[example] for example in forget]
            trainer.step(loss(scored[: len(rows)], scored[len(rows) :], before))


Method = Callable[[lm.LanguageModel, UnlearnData, Trainer], None]


def train(
    model: lm.LanguageModel,
    start: lm.Weights,
    method: Method,
    data: UnlearnData,
    config: UnlearnConfig,
    monitor: Callable[[lm.LanguageModel], object] = lambda model: None,
) -> tuple[lm.Weights, list]:
    """The weights that `method` makes of `start`, and what `monitor` gave after each epoch."""
    history: list = []
    with model.using(start):
        method(model, data, Trainer(model, config, lambda: history.append(monitor(model))))
        return model.weights(), history
