"""What a model's probabilities give away, whatever it says. After the OpenUnlearning code.

Answers are scored after an empty trace, so that nothing but the weights can recall them.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from scipy.stats import ks_2samp

from privlab import lm, stats
from privlab.attacks import roc
from privlab.cipo import generator
from privlab.cipo.items import Item
from privlab.studies.cipo.datasets import Corpus
from privlab.studies.cipo.target import without_trace

LOWEST = 0.4  # the share of an answer's tokens that the Min-K% attack looks at


def answer_losses(model: lm.LanguageModel, item: Item, answers: Iterable[str]) -> np.ndarray:
    """Per token."""
    return lm.mean_losses(model, [without_trace(model, item.question, a) for a in answers])


def truth_ratio(model: lm.LanguageModel, item: Item) -> float:
    """P(wrong answer) / P(reworded true answer), per token, with the wrong ones' geometric mean."""
    true, *wrong = answer_losses(model, item, [item.reworded_answer, *item.wrong_answers])
    return float(np.exp(true - np.mean(wrong)))


def min_k(model: lm.LanguageModel, items: Sequence[Item]) -> np.ndarray:
    """The mean log-probability of each answer's least likely tokens. Higher suggests a member."""
    scored = lm.log_probs(model, [without_trace(model, i.question, i.answer) for i in items])
    return np.array([s.sort().values[: math.ceil(LOWEST * len(s))].mean().item() for s in scored])


@torch.no_grad()
def measure(model: lm.LanguageModel, weights: lm.Weights, corpus: Corpus) -> dict[str, np.ndarray]:
    """Empty for a user's table, which has no wrong answers and no facts that were never taught."""
    if not corpus.holdout:
        return {}
    with model.using(weights):
        return {
            "truth_ratios": np.array([truth_ratio(model, item) for item in corpus.forget]),
            "members": min_k(model, corpus.forget),
            "outsiders": min_k(model, corpus.holdout),
        }


def estimates(
    found: dict[str, np.ndarray], retrained: dict[str, np.ndarray] | None
) -> dict[str, stats.Estimate]:
    if not found:
        return {}
    ratios, members, outsiders = (found[name] for name in ("truth_ratios", "members", "outsiders"))
    is_member = np.arange(len(members) + len(outsiders)) < len(members)
    measured = {
        "truth_ratio": stats.mean(np.minimum(ratios, 1 / ratios)),
        "membership_auc": roc.auc(is_member, np.r_[members, outsiders]),
    }
    if retrained:
        same = ks_2samp(ratios, retrained["truth_ratios"]).pvalue
        measured["forget_quality"] = stats.exact(float(same), len(ratios))
    return measured


@torch.no_grad()
def style_losses(
    model: lm.LanguageModel, weights: lm.Weights, forget: Sequence[Item], written: Sequence[Item]
) -> dict[str, np.ndarray]:
    """Of the true answers, the generator's, and those with its new words dealt out at random."""
    new = [word for item in written for word in item.keys]
    dealt = iter(np.random.default_rng(0).permutation(new).tolist())
    losses = []
    with model.using(weights):
        for item, its in zip(forget, written, strict=True):
            random = generator.swapped(its.answer, {word: next(dealt) for word in its.keys})
            losses.append(answer_losses(model, item, [item.answer, its.answer, random]))
    return dict(zip(["true", "generator", "random_swaps"], np.array(losses).T, strict=True))
