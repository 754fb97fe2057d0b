"""Explorers for a user's own results. Each is a widget in Jupyter, and can be saved as a page."""

from privlab.explorers.circuits import circuit

__all__ = ["circuit"]
