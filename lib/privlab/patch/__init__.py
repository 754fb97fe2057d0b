"""Find the edges of a transformer that a behaviour depends on, and cut them."""

from privlab.patch.given import Pair
from privlab.patch.patch import Patch
from privlab.patch.task import Task

__all__ = ["Pair", "Patch", "Task"]
