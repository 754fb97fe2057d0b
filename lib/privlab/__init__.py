"""Notebooks that teach and reproduce methods for privacy and explanation.

The stable Python interface is what a method's package lists in `__all__`, such as
`privlab.counterfactuals.Explainer`. Every other module is private: it serves the notebooks of
the same release and may change with them.
"""

import time

__all__: list[str] = []
IMPORTED_AT = time.time()  # a source file that is saved later may differ from what is in memory
