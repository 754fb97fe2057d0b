"""Membership inference: from a model's probabilities, was this text in its training data?"""

import math
import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from sklearn.metrics import roc_auc_score, roc_curve
from torch import Tensor

from privlab import lm
from privlab.lm.scoring import Inputs, per_response
from privlab.stats import Estimate

ATTACKS = ("loss", "reference", "min_k", "min_k_plus", "zlib", "lowercase")
LOWEST = 0.2  # the share of a text's tokens that the two Min-K% attacks look at
Text = tuple[str, str]  # a prompt, and the response that is scored


@torch.no_grad()
def losses(model: lm.LanguageModel, texts: Sequence[Text]) -> np.ndarray:
    """Each response's loss per token. No end token is scored: a text may have been cut short."""
    return lm.mean_losses(model, [model.example(*text, end=False) for text in texts])


@torch.no_grad()
def _token_scores(model: lm.LanguageModel, texts: Sequence[Text]) -> list[Tensor]:
    """(tokens, 2) for each text: log p, and log p in deviations from its mean at that position."""

    def compute(inputs: Inputs, places: Tensor, targets: Tensor) -> Tensor:
        every = model.logits(inputs, places).log_softmax(dim=-1)  # (positions, vocabulary)
        own, chances = every.gather(1, targets[:, None])[:, 0], every.exp()
        mean = (chances * every).sum(dim=-1)
        variance = (chances * (every - mean[:, None]).square()).sum(dim=-1)
        return torch.stack([own, (own - mean) / variance.clamp(min=1e-12).sqrt()], dim=1)

    return per_response(model, [model.example(*text, end=False) for text in texts], compute)


def scores(model: lm.LanguageModel, texts: Sequence[Text], reference: ArrayLike) -> pd.DataFrame:
    """A row for each text and a column for each attack. Higher means "member".

    `reference` holds the texts' `losses` under a model that saw none of them.
    """
    tokens = _token_scores(model, texts)
    loss = np.array([-t[:, 0].mean().item() for t in tokens])
    lowest = np.array(
        [t.sort(dim=0).values[: math.ceil(LOWEST * len(t))].mean(dim=0).tolist() for t in tokens]
    )
    compressed = np.array([len(zlib.compress(response.encode())) for _, response in texts])
    lowered = losses(model, [(prompt, response.lower()) for prompt, response in texts])
    return pd.DataFrame(
        {
            "loss": -loss,
            "reference": np.asarray(reference) - loss,
            "min_k": lowest[:, 0],
            "min_k_plus": lowest[:, 1],
            "zlib": -loss / compressed,
            "lowercase": lowered / loss.clip(min=1e-12),
        }
    )


def auc(is_member: ArrayLike, score: ArrayLike) -> Estimate:
    """The chance that a member outscores an outsider, with Newcombe's (2006) score interval.

    The bootstrap would give an attack that makes no mistake an interval of no width.
    """
    member = np.asarray(is_member, dtype=bool)
    members, outsiders = int(member.sum()), int((~member).sum())
    found, others = float(roc_auc_score(member, score)), len(member) / 2 - 1

    def excess(true: float) -> float:
        spread = 1 + others * ((1 - true) / (2 - true) + true / (1 + true))
        return abs(found - true) - 1.96 * math.sqrt(
            true * (1 - true) * spread / members / outsiders
        )

    inside = min(max(found, 1e-12), 1 - 1e-12)
    low, high = (end if found == end else brentq(excess, inside, end) for end in (0.0, 1.0))
    return Estimate(found, low, high, members)


def tpr_at_fpr(is_member: ArrayLike, score: ArrayLike, fpr: float) -> float:
    """The true positive rate of the best threshold that accuses at most this share of outsiders."""
    false_rate, true_rate, _ = roc_curve(is_member, score, drop_intermediate=False)
    return float(true_rate[false_rate <= fpr].max())
