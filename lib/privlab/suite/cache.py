"""Stage results on disk: one zip file each, checksummed, with nothing pickled."""

import io
import json
import os
import time
import zipfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from IPython import get_ipython

from privlab import folders
from privlab.lm import fast
from privlab.suite import provenance
from privlab.suite.files import replacing
from privlab.suite.fingerprint import fingerprint

FORMAT = 2
T = TypeVar("T")

_asked_in_this_kernel: Counter[str] = Counter()
_asked_of_packs: Counter[str] = Counter()
_in_pack: list[bool] = []  # whether each stage so far was
packable: dict[
    str, str
] = {}  # this kernel's entries: from each one's key in a pack, to its key here
_computing = ContextVar("computing", default=False)


def entry_path(key: str) -> Path:
    return folders.cache() / f"stages-{FORMAT}" / f"{key}.zip"


def packed_path(key: str) -> Path:
    """Apart from the cache's own entries, so that no pack can pass for one of them."""
    return entry_path(_packed(key))


def _packed(key: str) -> str:
    return fingerprint("packed", key)


def store(key: str, value: Any) -> None:
    """Save dicts, lists and tuples of numbers, text, DataFrames, arrays and tensors."""
    path = entry_path(key)
    try:
        for abandoned in folders.in_cache(path.parent.name).glob(f".{path.name}.*"):  # if killed
            abandoned.unlink()
        with replacing(path, private=True) as draft, zipfile.ZipFile(draft, "w") as archive:
            archive.writestr("value.json", json.dumps(_pack(value, archive)))
    except OSError as error:
        raise OSError(
            f"cannot write to the cache in {folders.cache()}: {error.strerror}. "
            "`privlab clear-cache` empties it, and PRIVLAB_CACHE moves it"
        ) from error


def read(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:  # reading verifies each member's CRC
        return _unpack(json.loads(archive.read("value.json")), archive)


def load(key: str) -> Any:
    """The stored value. KeyError if there is none, or if it is damaged."""
    try:
        return read(entry_path(key))
    except Exception as error:  # one wrong byte in a zip file can raise almost anything
        raise KeyError(key) from error


def _key(code: str, call: Any, asked: Counter[str]) -> str:
    key = fingerprint(code, provenance.cells(), fast.enabled(), call)
    # A cell that makes one call twice may have changed anything in between.
    (asked := _asked_in_this_kernel if get_ipython() else asked)[key] += 1
    return fingerprint(key, asked[key])


def _from_pack(key: str, is_stage: bool) -> tuple[Any, float] | None:
    """Once a stage has been computed here, a pack's later ones would not follow from it."""
    found = None
    if all(_in_pack) and not os.environ.get("PRIVLAB_FRESH"):
        with suppress(KeyError):
            found = load(_packed(key))
    if is_stage:
        if _in_pack and all(_in_pack) and not found:
            print(
                "A cell was changed or run again, so from here on the pack does not apply. "
                "If nothing has changed, restart the kernel and run all cells."
            )
        _in_pack.append(bool(found))
    return found


def through(
    call: Callable[[], T], given: Any, asked: Counter[str], name: str = ""
) -> tuple[T, float, bool]:
    """What `call()` gives, the seconds that it took, and whether it came from the cache.

    `given` is anything else that the result depends on, and `asked` counts a run's calls. In a
    pack, a stage is known by its `name`, and a call that has none by its arguments.
    """

    def timed() -> tuple[T, float]:
        started, outer = time.perf_counter(), _computing.set(True)
        try:
            return call(), time.perf_counter() - started
        finally:
            _computing.reset(outer)

    # How often a stage within a stage is asked for would depend on what is cached.
    if _computing.get() or not (code := provenance.sources()):
        return *timed(), False
    portable = fingerprint(provenance.lesson(), fast.enabled(), given, name or call)
    _asked_of_packs[portable] += 1
    portable = fingerprint(portable, _asked_of_packs[portable])
    key = _key(code, (call, given), asked)
    if get_ipython() and (found := _from_pack(portable, bool(name))):
        packable[portable] = _packed(portable)
        with suppress(OSError):  # so that it outlasts a change to a parameter that it does not use
            entry_path(key).hardlink_to(packed_path(portable))
        return *found, True
    packable[portable] = key
    with folders.stage_lock(key):  # if another run is computing it, wait and use theirs
        if not os.environ.get("PRIVLAB_FRESH"):
            with suppress(KeyError):
                value, seconds = load(key)
                return value, seconds, True
        result = timed()
        if provenance.sources() != code:  # it imported a user's module, or a file was saved
            return *result, False
        store(key, result)
        del result  # or two copies of a training's checkpoints would be held at once
        value, seconds = load(key)  # so that a first run and a cached one agree
        return value, seconds, False


def remembered(function: Callable[..., T], *args: Any) -> T:
    """`function(*args)`, cached in a notebook. For steps of a few seconds, not worth reporting."""
    call = partial(function, *args)
    return through(call, None, Counter())[0] if get_ipython() else call()


def reply(key: object, ask: Callable[[], str], usable: Callable[[str], object]) -> str:
    """A chat model's usable replies are kept as they arrive, so that a failure loses none."""
    entry = fingerprint(key)
    if not os.environ.get("PRIVLAB_FRESH"):
        with suppress(KeyError):
            if usable(kept := load(entry)):
                return kept
    if usable(said := ask()):
        store(entry, said)
    return said


def _pack(value: Any, archive: zipfile.ZipFile) -> list[Any]:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return ["plain", value]
    if isinstance(value, dict):
        return ["dict", [_pack(item, archive) for item in value.items()]]
    if type(value) in (list, tuple):
        return [type(value).__name__, [_pack(item, archive) for item in value]]
    if isinstance(value, pd.DataFrame):
        kind, content = "frame", value.to_parquet()
    elif isinstance(value, torch.Tensor):
        kind, content = "tensor", safetensors.torch.save({"": value.detach().cpu().contiguous()})
    elif isinstance(value, np.ndarray):
        np.save(buffer := io.BytesIO(), value, allow_pickle=False)
        kind, content = "array", buffer.getvalue()
    else:
        raise TypeError(f"a stage cannot return a {type(value).__name__}")
    name = str(len(archive.filelist))
    archive.writestr(name, content)
    return [kind, name]


def _unpack(packed: list[Any], archive: zipfile.ZipFile) -> Any:
    kind, content = packed
    if kind == "plain":
        return content
    if kind in ("dict", "list", "tuple"):
        items = [_unpack(item, archive) for item in content]
        return dict(items) if kind == "dict" else tuple(items) if kind == "tuple" else items
    stored = archive.read(content)
    if kind == "tensor":
        return safetensors.torch.load(stored)[""]
    if kind == "frame":
        return pd.read_parquet(io.BytesIO(stored))
    return np.load(io.BytesIO(stored), allow_pickle=False)
