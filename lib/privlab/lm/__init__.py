"""Private: what the studies share for causal language models. Load, score, sample, train."""

from privlab.lm.loading import load, tiny
from privlab.lm.locating import locate, require_kind
from privlab.lm.model import Example, LanguageModel, Weights
from privlab.lm.sampling import sample, write
from privlab.lm.scoring import hidden_states, log_probs, mean_losses, nll
from privlab.lm.training import train

__all__ = [
    "Example",
    "LanguageModel",
    "Weights",
    "hidden_states",
    "load",
    "locate",
    "log_probs",
    "mean_losses",
    "nll",
    "require_kind",
    "sample",
    "tiny",
    "train",
    "write",
]
