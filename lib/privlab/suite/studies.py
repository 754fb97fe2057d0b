"""The studies of the suite. Importing this loads only their specs."""

import pkgutil
from importlib import import_module
from pathlib import Path

from privlab import folders
from privlab.errors import unknown
from privlab.suite.spec import PROFILES, Study, Tolerance

__all__ = ["PROFILES", "STUDIES", "Study", "Tolerance", "find", "start_page"]


def _specs() -> list[Study]:
    """One from each package of `privlab.studies`, in the order of their notebooks."""
    packages = pkgutil.iter_modules(import_module("privlab.studies").__path__, "privlab.studies.")
    found = [import_module(f"{package.name}.spec").STUDY for package in packages]
    return sorted(found, key=lambda study: study.notebook_name)


STUDIES = (*_specs(),)


def start_page() -> Path:
    """Notebook 00. It is no study: it only shows the others' reference results."""
    return folders.project() / "notebooks" / "00_start_here.ipynb"


def find(name: str) -> Study:
    for study in STUDIES:
        if study.name == name:
            return study
    raise unknown("study", name, [study.name for study in STUDIES])
