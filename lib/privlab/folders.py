"""Where things are kept."""

import json
import os
import re
from pathlib import Path
from typing import Any

import filelock
import platformdirs

# An entry, or what a killed run left of one. The cache may be in a folder with others' files.
STAGE_FILE = re.compile(r"\.?([0-9a-f]{64}(?=\.zip)|[0-9a-f]{32}(?=\.partial))")
SPENDING = "spending"  # the folder of the cache that outlives its stages


def project() -> Path:
    """The folder that holds `notebooks/` and the reference runs: in the wheel, or the checkout."""
    package = Path(__file__).resolve().parent
    bundled = package / "_bundled"
    return bundled if bundled.is_dir() else package.parents[1]


def library() -> list[Path]:
    """privlab's own source files, and the word lists that they read."""
    return [*sorted(Path(__file__).parent.rglob("*.py")), *sorted(project().glob("data/*.json"))]


def word_lists(name: str) -> Any:
    """What a generator draws from."""
    return json.loads((project() / "data" / f"{name}.json").read_bytes())


def cache() -> Path:
    named = os.environ.get("PRIVLAB_CACHE")
    return Path(named).expanduser() if named else platformdirs.user_cache_path("privlab")


def out_of_git(folder: Path, ours: bool = True) -> Path:
    """Make `folder`, and have git ignore it. One that is not ours must be empty for that."""
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.glob(".gitignore" if ours else "*")):
        (folder / ".gitignore").write_bytes(b"*\n")
    return folder


def in_cache(name: str) -> Path:
    """A folder of the cache, which holds users' records, and so is for its owner alone."""
    (root := cache()).mkdir(0o700, parents=True, exist_ok=True)
    (folder := root / name).mkdir(0o700, exist_ok=True)
    out_of_git(folder).joinpath(".gitignore").chmod(0o600)
    for path in [folder, *root.glob("stages-*")]:  # an earlier release may have left them open
        path.chmod(0o700)
    return folder


def stage_lock(key: str) -> filelock.BaseFileLock:
    """Held while a stage is looked up and computed. The system frees it if its holder dies."""
    return filelock.FileLock(in_cache("locks") / key, mode=0o600)


def clear_cache() -> tuple[int, int]:
    """Delete the stages. Returns their bytes, and how many a run is using, which stay."""
    freed = busy = 0
    for path in list(cache().glob("stages-*/*")):
        if ours := STAGE_FILE.match(path.name):
            try:
                with stage_lock(ours[1]).acquire(timeout=0):
                    freed += path.stat().st_size
                    path.unlink()
            except filelock.Timeout:
                busy += 1
    return freed, busy
