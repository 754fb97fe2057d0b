"""Where things are kept."""

import os
from pathlib import Path

import platformdirs


def project() -> Path:
    """The folder that holds `notebooks/` and the reference runs: in the wheel, or the checkout."""
    package = Path(__file__).resolve().parent
    bundled = package / "_bundled"
    return bundled if bundled.is_dir() else package.parents[1]


def cache() -> Path:
    return Path(os.environ.get("PRIVLAB_CACHE") or platformdirs.user_cache_dir("privlab"))
