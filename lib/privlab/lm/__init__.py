"""Private: what the studies share for causal language models. Load, score, sample, train."""

from privlab.lm.loading import load, locate, tiny
from privlab.lm.model import Example, LanguageModel, Weights
from privlab.lm.sampling import sample
from privlab.lm.scoring import hidden_states, log_probs, nll
from privlab.lm.training import train

__all__ = [
    "Example",
    "LanguageModel",
    "Weights",
    "hidden_states",
    "load",
    "locate",
    "log_probs",
    "nll",
    "sample",
    "tiny",
    "train",
]
