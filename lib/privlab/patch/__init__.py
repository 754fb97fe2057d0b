"""Find the edges of a transformer that a behaviour depends on, and cut them."""

from privlab.patch._given import Pair
from privlab.patch._patch import Patch
from privlab.patch._task import Task

__all__ = ["Pair", "Patch", "Task"]
