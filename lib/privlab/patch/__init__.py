"""Find the edges of a transformer that a behaviour depends on, and cut them."""

from privlab.patch.finding import find
from privlab.patch.graph import ARCHITECTURES
from privlab.patch.inputs import Pair
from privlab.patch.patch import Patch
from privlab.patch.task import Task

__all__ = ["ARCHITECTURES", "Pair", "Patch", "Task", "find"]
