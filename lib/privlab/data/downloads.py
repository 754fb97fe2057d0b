"""Files of named benchmarks: from `$PRIVLAB_DATA`, or downloaded once. Always checksummed."""

import os
from pathlib import Path

import pooch

from privlab import folders
from privlab.errors import InputError


def benchmark_file(benchmark: str, name: str, url: str, sha256: str) -> Path:
    if root := os.environ.get("PRIVLAB_DATA"):
        path = Path(root).expanduser() / benchmark / name
        if not path.is_file():
            raise InputError(f"PRIVLAB_DATA is set, but {path} does not exist")
        if pooch.file_hash(str(path)) != sha256:
            raise InputError(f"{path} is not the published file: its checksum differs")
        return path
    try:
        folder = folders.in_cache("downloads") / benchmark
        return Path(pooch.retrieve(url, sha256, name, folder))
    except ValueError as error:
        raise InputError(f"the download of {url} failed its checksum") from error
    except OSError as error:
        cause = f" into {folders.cache()} ({error.strerror})" if error.strerror else ""
        raise InputError(
            f"cannot download {url}{cause}; save it as FOLDER/{benchmark}/{name} "
            "and set PRIVLAB_DATA=FOLDER"
        ) from error
