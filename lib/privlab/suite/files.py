"""Writing so that a reader sees all of a file or none of it, and so that no run is lost."""

import os
import re
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock

from privlab import folders
from privlab.errors import InputError


@contextmanager
def replacing(path: Path, private: bool = False) -> Iterator[Path]:
    """Yield a temporary path, and move it onto `path` if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        if private:
            partial.touch(0o600)
        yield partial
        partial.replace(path)
    except OSError as error:  # a full disk does not say which file it refused
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def owner_only(wanted: bool = True) -> Iterator[None]:
    """Nobody else may read what this process, or one that it starts, creates in the block."""
    before = os.umask(0o077) if wanted else None
    try:
        yield
    finally:
        if before is not None:
            os.umask(before)


def make_output_folder(folder: Path) -> None:
    try:
        folders.out_of_git(folder, ours=False)
    except OSError as error:
        raise InputError(f"cannot use {folder} as the output folder: {error.strerror}") from error
    require_own_page(folder)


def require_own_page(folder: Path) -> None:
    page = folder / "index.html"
    if page.exists() and not re.search(rb"<title>privlab[ <]", page.read_bytes()):
        raise InputError(f"{page} is not privlab's, and would be overwritten; use another folder")


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """A new, empty `folder` that no other run will touch until the block ends."""
    lock = filelock.FileLock(folder.with_name(f".{folder.name}.lock"), timeout=0)
    try:
        held = lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another run is writing {folder}; use another --out") from None
    with held:
        set_aside(folder)
        folders.out_of_git(folder)
        yield


def set_aside(folder: Path) -> None:
    """Move an earlier run of this study out of the way, so that nothing is overwritten."""
    held = {path.name for path in folder.glob("[!.]*")}
    if folder.is_file() or (held and held.isdisjoint(["notebook.ipynb", "results.json"])):
        raise InputError(f"{folder} is in the way, and is not a run; use another folder")
    if folder.exists():
        print(f"Moved the earlier run to {to_earlier([folder]) / folder.name}")


def to_earlier(paths: Sequence[Path]) -> Path:
    """Move these, which share a folder, to its `earlier/<time>/`."""
    stamp = time.strftime("%Y%m%d-%H%M%S", time.localtime(paths[0].stat().st_mtime))
    kept = folders.out_of_git(paths[0].parent / "earlier", ours=False) / stamp
    while any((kept / path.name).exists() for path in paths):
        kept = kept.with_name(kept.name + "+")
    kept.mkdir(exist_ok=True)
    for path in paths:
        path.rename(kept / path.name)
    return kept
