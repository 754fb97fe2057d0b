"""GRASP: a small model that rewrites a text to hide what it implies about its author."""

from privlab.grasp.anonymizer import Anonymizer, Rewrite
from privlab.grasp.grpo import GRPOConfig
from privlab.grasp.reward import Reward
from privlab.grasp.sft import SFTConfig

__all__ = ["Anonymizer", "GRPOConfig", "Reward", "Rewrite", "SFTConfig"]
