"""Find the edges of a transformer that a behaviour depends on, and cut them."""

from privlab.patch.architectures import ARCHITECTURES
from privlab.patch.finding import find
from privlab.patch.inputs import Pair
from privlab.patch.patch import Patch
from privlab.patch.subgraphs import node_scores, prune, to_networkx
from privlab.patch.task import Task

__all__ = ["ARCHITECTURES", "Pair", "Patch", "Task", "find", "node_scores", "prune", "to_networkx"]
