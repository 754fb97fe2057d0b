"""Membership inference: from a model's probabilities, was this text in its training data?

Each attack gives a score for each text, and higher means "member". Two depart from their papers,
so as to need no download. DC-PDD counts tokens in the texts themselves, members or not, in place of
C4. A neighbour takes the model's own likeliest other tokens, in place of a masked model's.
"""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from privlab import lm
from privlab.attacks import tokens
from privlab.attacks.tokens import LOG_P, RIVAL, STANDARD
from privlab.data.text import digest

LOWEST = 0.2  # the share of a text's tokens that the two Min-K% attacks look at
DC_PDD_CAP = 0.01  # the paper's a
SWAPPED = 0.1  # the share of its tokens in which a neighbour differs
Text = tuple[str, str]  # a prompt, which may be empty, and the response that is scored


def example(model: lm.LanguageModel, prompt: str, response: str) -> lm.Example:
    """No end token is scored, since a text may have been cut short.

    With no prompt the first token has no prediction, as in transformers' own loss.
    """
    if prompt:
        return model.example(prompt, response, end=False)
    if len(ids := model.prompt(response)) < 2:
        ids = model.encode(model.bos) + ids
    return lm.Example(ids[:1], ids[1:])


def losses(model: lm.LanguageModel, texts: Sequence[Text], label: str = "scoring") -> np.ndarray:
    """Each response's loss per token."""
    return tokens.mean_losses(model, [example(model, *text) for text in texts], label)


@dataclass
class Evidence:
    """What the attacks may use. Nothing here says which of the texts are members."""

    model: lm.LanguageModel
    texts: Sequence[Text]
    reference: ArrayLike = ()  # the texts' `losses` under a model that saw none of them
    shots: Sequence[str] = ()  # for ReCaLL: known outsiders, of which the last is a spare
    neighbours: int = 1  # for each text
    seed: int = 0
    rescorer: lm.LanguageModel | None = None  # `model` in a faster form, for altered texts

    @cached_property
    def examples(self) -> list[lm.Example]:
        return [example(self.model, *text) for text in self.texts]

    @cached_property
    def predictions(self) -> list[np.ndarray]:
        return tokens.predictions(self.model, self.examples)

    @cached_property
    def loss(self) -> np.ndarray:
        return np.array([-each[:, LOG_P].mean() for each in self.predictions])

    def losses_of(self, altered: Sequence[lm.Example], label: str) -> np.ndarray:
        return tokens.mean_losses(self.rescorer or self.model, altered, label)


def loss(seen: Evidence) -> np.ndarray:
    return -seen.loss


def reference(seen: Evidence) -> np.ndarray:
    return np.asarray(seen.reference) - seen.loss


def _lowest(seen: Evidence, column: int) -> np.ndarray:
    ranked = (np.sort(each[:, column]) for each in seen.predictions)
    return np.array([values[: math.ceil(LOWEST * len(values))].mean() for values in ranked])


def min_k(seen: Evidence) -> np.ndarray:
    return _lowest(seen, LOG_P)


def min_k_plus(seen: Evidence) -> np.ndarray:
    return _lowest(seen, STANDARD)


def zlib_ratio(seen: Evidence) -> np.ndarray:
    return -seen.loss / [len(zlib.compress(response.encode())) for _, response in seen.texts]


def lowercase(seen: Evidence) -> np.ndarray:
    lowered = [example(seen.model, prompt, response.lower()) for prompt, response in seen.texts]
    return seen.losses_of(lowered, "lower case") / seen.loss.clip(min=1e-12)


def recall(seen: Evidence) -> np.ndarray:
    """Outsiders' text in front of a member disturbs the model more than in front of an outsider."""
    first, prefixed = seen.model.prompt(""), []
    for (_, text), (prompt, response) in zip(seen.texts, seen.examples, strict=True):
        shots = [shot for shot in seen.shots if shot != text][: len(seen.shots) - 1]
        starts = (seen.model.encode(shot)[:64] + seen.model.encode("\n\n") for shot in shots)
        prefixed.append(lm.Example(sum(starts, first) + prompt[len(first) :], response))
    return seen.losses_of(prefixed, "ReCaLL") / seen.loss.clip(min=1e-12)


def dc_pdd(seen: Evidence) -> np.ndarray:
    """A likely token counts for more if it is rare. Each counts at its first place alone."""
    responses = [np.array(each.response) for each in seen.examples]
    counts = np.bincount(np.concatenate(responses), minlength=len(seen.model.tokenizer)) + 1
    rarity, scores = -np.log(counts / counts.sum()), []
    for response, predicted in zip(responses, seen.predictions, strict=True):
        distinct, first = np.unique(response, return_index=True)
        terms = np.exp(predicted[first, LOG_P]) * rarity[distinct]
        scores.append(terms.clip(max=DC_PDD_CAP).mean())
    return np.array(scores)


def neighbourhood(seen: Evidence) -> np.ndarray:
    """How much worse the model finds texts that differ from this one in a few tokens."""
    altered = []
    for (prompt, response), predicted in zip(seen.examples, seen.predictions, strict=True):
        rng = np.random.default_rng(list(digest((response, seen.seed))))
        for _ in range(seen.neighbours):
            places = rng.choice(len(response), math.ceil(SWAPPED * len(response)), replace=False)
            other = np.array(response)
            other[places] = predicted[places, RIVAL]
            altered.append(lm.Example(prompt, tuple(other.tolist())))
    found = seen.losses_of(altered, "neighbours")
    return found.reshape(-1, seen.neighbours).mean(axis=1) - seen.loss


class Attack(NamedTuple):
    score: Callable[[Evidence], np.ndarray]
    title: str
    paper: str


ATTACKS = {
    "loss": Attack(loss, "Loss", "Yeom et al. 2018, arXiv 1709.01604"),
    "reference": Attack(reference, "Reference model", "Carlini et al. 2021, arXiv 2012.07805"),
    "min_k": Attack(min_k, "Min-K%", "Shi et al. 2024, arXiv 2310.16789"),
    "min_k_plus": Attack(min_k_plus, "Min-K%++", "Zhang et al. 2025, arXiv 2404.02936"),
    "zlib": Attack(zlib_ratio, "zlib", "Carlini et al. 2021, arXiv 2012.07805"),
    "lowercase": Attack(lowercase, "Lowercase", "Carlini et al. 2021, arXiv 2012.07805"),
    "recall": Attack(recall, "ReCaLL", "Xie et al. 2024, arXiv 2406.15968"),
    "dc_pdd": Attack(dc_pdd, "DC-PDD", "Zhang et al. 2024, arXiv 2409.14781"),
    "neighbourhood": Attack(
        neighbourhood, "Neighbourhood", "Mattern et al. 2023, arXiv 2305.18462"
    ),
}
CLASSIC = tuple(ATTACKS)[:6]  # those of PrivMedChat's paper


def scores(seen: Evidence, attacks: Sequence[str] = CLASSIC) -> pd.DataFrame:
    """A row for each text, and a column for each attack."""
    return pd.DataFrame({name: ATTACKS[name].score(seen) for name in attacks})
