"""Tune a chatbot on private conversations: SFT, a reward model and PPO, under one budget of ε."""

from privlab.privmedchat.pipeline import PrivateModel, train

__all__ = ["PrivateModel", "train"]
