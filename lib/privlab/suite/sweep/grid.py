"""The points of a sweep, and how to tell whether a folder already holds one."""

import csv
import hashlib
import itertools
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from privlab import folders
from privlab.errors import InputError, unknown
from privlab.suite import notebooks, parameters, results
from privlab.suite.studies import Study

STAMP = "point.sha256"
LONGEST_VALUE = 32  # in a folder's name
TAKEN = {"method", "metric", "value", "low", "high", "n", "least", "most", "seeds", "error"}
TAKEN |= {"claim", "statement", "verdict"}


@dataclass(frozen=True)
class Point:
    study: Study
    varied: Mapping[str, Any]
    values: Mapping[str, Any]  # every parameter

    @property
    def name(self) -> str:
        return ",".join(f"{name}={_for_a_folder(value)}" for name, value in self.varied.items())

    @property
    def columns(self) -> dict[str, Any]:
        """What was varied, under names that the summary's tables do not use themselves."""
        return {f"{name}_" if name in TAKEN else name: it for name, it in self.varied.items()}

    @property
    def needs_gpu(self) -> bool:
        device = self.values.get("device")
        return device == "cuda" or (device == "auto" and self.values["profile"] == "paper")

    def _own_files(self) -> list[Path]:
        paths = parameters.own_inputs(self.values).values()
        return [
            file for path in paths for file in [path, *sorted(path.glob("*"))] if file.is_file()
        ]

    def stamp(self) -> str:
        """It changes with the parameters, the user's data and models, and the code."""
        given = [self.values, code_checksum(self.study), os.environ.get("PRIVLAB_FAST")]
        digest = hashlib.sha256(json.dumps(given).encode())
        for path in self._own_files():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def is_in(self, run: Path) -> bool:
        folder = run / self.study.folder
        whole = (folder / results.FILE).is_file() and (folder / STAMP).is_file()
        return whole and (folder / STAMP).read_bytes() == self.stamp().encode()


def _for_a_folder(value: Any) -> str:
    text = quote(str(value).removesuffix(".0") if isinstance(value, float) else str(value), safe="")
    if len(text) <= LONGEST_VALUE:
        return text
    return f"{hashlib.sha256(text.encode()).hexdigest()[:7]}-{text[8 - LONGEST_VALUE :]}"


def code_checksum(study: Study) -> str:
    """Of the library, its built-in data and the notebook's code, wherever they are installed."""
    sources = [*folders.library(), *(notebooks.modules_beside(study.path) if study.path else [])]
    texts = [path.read_text(encoding="utf-8") for path in sources]
    texts.append(json.dumps(notebooks.code(study.notebook)))
    return hashlib.sha256(json.dumps(sorted(texts)).encode()).hexdigest()


def _number_or_text(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def _axis(study: Study, text: str) -> tuple[str, list[Any]]:
    name, _, listed = (part.strip() for part in text.partition("="))
    if not listed:
        raise InputError(f"--over takes NAME=V1,V2, not {text!r}")
    typed = [value.strip() for value in next(csv.reader([listed], skipinitialspace=True))]
    if name in (known := parameters.declared(study.notebook)):
        values = [parameters.convert(name, value, known[name].default) for value in typed]
    elif parameters.is_override(name):
        values = list(map(_number_or_text, typed))
    else:
        raise unknown("parameter", name, known)
    distinct = list(dict.fromkeys(values))
    if len({_for_a_folder(value).casefold().rstrip(".") for value in distinct}) < len(distinct):
        raise InputError(f"{name} has values that Windows and macOS would give the same folder")
    return name, distinct


def points(study: Study, over: Sequence[str], fixed: Mapping[str, Any]) -> list[Point]:
    """The seed varies fastest, so points that run side by side seldom wait for the same stage."""
    axes: dict[str, list[Any]] = {}
    for name, values in (_axis(study, text) for text in over):
        if name in axes or name in fixed:
            raise InputError(f"{name} is given twice")
        axes[name] = values
    names = sorted(axes, key=lambda name: (name == "seed", name))
    combinations = itertools.product(*(axes[name] for name in names))
    grid = (dict(zip(names, values, strict=True)) for values in combinations)
    return [Point(study, it, parameters.for_run(study, {**fixed, **it})) for it in grid]
