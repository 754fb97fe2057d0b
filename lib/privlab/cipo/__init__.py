"""Unlearning facts from a language model, by CiPO, one of its baselines, or your own loss.

`unlearn` is the whole task. `train` is its training alone, for a `privlab.lm.LanguageModel`.
"""

from privlab.cipo.items import Item
from privlab.cipo.training import UnlearnConfig, UnlearnData, train
from privlab.cipo.unlearning import METHODS, Unlearned, unlearn

__all__ = ["METHODS", "Item", "UnlearnConfig", "UnlearnData", "Unlearned", "train", "unlearn"]
