"""One point in a process of its own, so that it can have its own threads and fail alone."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from privlab.errors import InputError
from privlab.suite import studies

LOG = "log.txt"
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def run(
    study: str,
    values: Mapping[str, Any],
    folder: Path,
    threads: int,
    fresh: bool,
    gpus: bool = True,
) -> str:
    """Run the study into `folder`. Returns why it failed, or an empty string."""
    folder.mkdir(parents=True, exist_ok=True)
    order = json.dumps([study, values, str(folder), fresh])
    variables = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads)) | {"PYTHONUTF8": "1"}
    if not gpus:
        variables["CUDA_VISIBLE_DEVICES"] = ""
    with (
        (folder / LOG).open("wb") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, order],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=subprocess.STDOUT,
            env=variables,
        ) as process,
    ):
        status = process.wait()
    if status == 1:
        return (folder / LOG).read_text(encoding="utf-8", errors="replace").splitlines()[-1]
    return f"its process ended with status {status}" if status else ""


def _end_with_the_parent() -> None:
    """Its end of the pipe closes however it dies. The kernel watches us in the same way."""
    os.read(0, 1)
    os._exit(130)


def _main(study: str, values: Mapping[str, Any], folder: str, fresh: bool) -> None:
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    from privlab.suite import report, runner

    try:
        found = studies.find(study)
        runner.execute(found, runner.prepare(found, values), Path(folder), fresh)
    except (InputError, runner.RunFailed) as error:
        sys.exit("\n" + " ".join(str(error).split()))
    report.write(Path(folder))


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
