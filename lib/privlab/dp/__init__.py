"""Differential privacy on Opacus. `epsilon` is public; the rest serves the notebooks."""

from privlab.dp.accounting import epsilon

__all__ = ["epsilon"]
