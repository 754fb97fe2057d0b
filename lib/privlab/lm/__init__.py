"""Causal language models: load, fine-tune, generate and score."""

from privlab.lm.fast import precision
from privlab.lm.hub import locate, require_kind
from privlab.lm.loading import load, tiny, view, wrap
from privlab.lm.model import Example, LanguageModel, Weights
from privlab.lm.sampling import generate, sample
from privlab.lm.scoring import hidden_states, log_probs, mean_losses, nll
from privlab.lm.training import FineTuneConfig, fine_tune, train, trapezoid

precision.keep_few_shapes()

__all__ = [
    "Example",
    "FineTuneConfig",
    "LanguageModel",
    "Weights",
    "fine_tune",
    "generate",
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
    "trapezoid",
    "view",
    "wrap",
]
