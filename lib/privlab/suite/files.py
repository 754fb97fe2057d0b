"""Writing so that a reader sees all of a file or none of it, and so that no run is lost."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from privlab.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and move it onto `path` if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def make_output_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use {folder} as the output folder: {error.strerror}") from error


def set_aside(folder: Path) -> None:
    """Move an earlier run of this study to `earlier/<time>/`, so that nothing is overwritten."""
    if not folder.exists():
        return
    stamp = time.strftime("%Y%m%d-%H%M%S", time.localtime(folder.stat().st_mtime))
    kept = folder.parent / "earlier" / stamp / folder.name
    while kept.exists():
        kept = kept.parent.with_name(kept.parent.name + "+") / folder.name
    kept.parent.mkdir(parents=True, exist_ok=True)
    folder.rename(kept)
    print(f"Moved the earlier run to {kept}")
