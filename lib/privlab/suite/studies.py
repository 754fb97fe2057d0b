"""The studies of the suite. Importing this loads only their specs."""

import pkgutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from privlab import folders
from privlab.errors import InputError, unknown
from privlab.suite import notebooks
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


def named(name: str) -> Study:
    """One of the suite's, or else a user's own study, of which only the name is known."""
    own = Study(name, name, name, "", (), {}, {}, takes=("method", "attack"))
    return next((study for study in STUDIES if study.name == name), own)


def find(name: str) -> Study:
    """By its name, or by the path of any notebook that uses `Run`."""
    if name.casefold().endswith(".ipynb"):
        study = named(notebooks.study_name(path := Path(name).expanduser().resolve()))
        if path.stem.startswith(".") or path.stem == "earlier":
            raise InputError(f"a run's folder takes its notebook's name; rename {path.name}")
        return replace(
            study, path=path, title=study.title if study.package else notebooks.title(path)
        )
    if not (study := named(name)).package:
        raise unknown("study", name, [study.name for study in STUDIES])
    return study
