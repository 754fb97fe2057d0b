"""GRASP: a small model that rewrites a text to hide what it implies about its author."""

from privlab.grasp.anonymizer import Anonymizer, Rewrite

__all__ = ["Anonymizer", "Rewrite"]
