"""Where things are kept."""

import json
import os
from pathlib import Path
from typing import Any

import platformdirs


def project() -> Path:
    """The folder that holds `notebooks/` and the reference runs: in the wheel, or the checkout."""
    package = Path(__file__).resolve().parent
    bundled = package / "_bundled"
    return bundled if bundled.is_dir() else package.parents[1]


def word_lists(name: str) -> Any:
    """What a generator draws from."""
    return json.loads((project() / "data" / f"{name}.json").read_bytes())


def cache() -> Path:
    named = os.environ.get("PRIVLAB_CACHE")
    return Path(named).expanduser() if named else platformdirs.user_cache_path("privlab")


def out_of_git(folder: Path) -> Path:
    """Make `folder`, which will hold users' data. If it holds nothing else, have git ignore it."""
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        (folder / ".gitignore").write_bytes(b"*\n")
    return folder


def clear_cache() -> int:
    """Delete the stages, and return their bytes. The folder may hold others' files, which stay."""
    digest = "[0-9a-f]" * 64
    patterns = f"stages-*/{digest}.zip", "stages-*/.*.partial", f"locks/{digest}"
    paths = [path for pattern in patterns for path in cache().glob(pattern)]
    freed = sum(path.stat().st_size for path in paths)
    for path in paths:
        path.unlink(missing_ok=True)
    return freed
