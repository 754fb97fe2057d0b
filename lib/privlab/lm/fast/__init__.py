"""Every speed trick, and every use of a dependency's private parts.

With `PRIVLAB_FAST=0` none of them is used, and stock transformers and peft do the work. Results
agree either way, within rounding. A model keeps the tricks that it was loaded with.
"""

import os


def enabled() -> bool:
    return os.environ.get("PRIVLAB_FAST") != "0"
