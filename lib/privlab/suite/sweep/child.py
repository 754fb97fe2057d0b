"""One point in a process of its own, so that it can have its own threads and fail alone."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from privlab import folders
from privlab.errors import InputError
from privlab.suite import studies

LOG = "log.txt"
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def run(
    study: studies.Study,
    values: Mapping[str, Any],
    folder: Path,
    threads: int,
    fresh: bool,
    gpus: bool = True,
    echo: Callable[[str], object] | None = None,
) -> str:
    """Run the study into `folder`. Returns why it failed, or an empty string.

    With `echo`, that gets each line in place of the log, and the folder's care is the caller's.
    """
    if not echo:
        folders.out_of_git(folder)
    named = str(study.path or study.name)
    order = json.dumps([named, values, str(folder), fresh, os.getpid(), echo is None])
    variables = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads)) | {"PYTHONUTF8": "1"}
    if not gpus:
        variables["CUDA_VISIBLE_DEVICES"] = ""
    with (
        open(os.devnull if echo else folder / LOG, "a", 1, "utf-8") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, order],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=variables,
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        last = ""
        for last in process.stdout or ():
            (echo or log.write)(last)
    if process.returncode == 1 and last.strip():
        return last.strip()
    return f"its process ended with status {process.returncode}" if process.returncode else ""


def _end_with_the_parent(pid: int) -> None:
    """However it dies. The kernel watches us in the same way."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(130)


def _main(
    study: str, values: Mapping[str, Any], folder: str, fresh: bool, parent: int, reports: bool
) -> None:
    threading.Thread(target=_end_with_the_parent, args=[parent], daemon=True).start()
    from privlab.suite import report, runner

    try:
        found = studies.find(study)
        runner.execute(found, runner.prepare(found, values)[0], Path(folder), fresh)
    except (InputError, OSError, runner.RunFailed) as error:
        sys.exit("\n" + " ".join(str(error).split()))
    if reports:
        report.write(Path(folder))


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
