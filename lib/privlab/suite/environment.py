"""What a run ran on, for its results.json."""

import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
import torch

from privlab import folders
from privlab.lm import fast

PACKAGES = (
    "privlab",
    "torch",
    "transformers",
    "peft",
    "numpy",
    "pandas",
    "scipy",
    "scikit-learn",
    "shap",
    "papermill",
)


def _commit() -> str | None:
    """The checkout's commit, marked if the library differs from it. None for an installed wheel."""
    if not (folders.project() / ".git").exists():
        return None
    try:
        commit, edits = (
            subprocess.check_output(
                ["git", *command], cwd=folders.project(), text=True, stderr=subprocess.DEVNULL
            ).strip()
            for command in (["rev-parse", "HEAD"], ["status", "--porcelain", "lib"])
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return commit + ("-modified" if edits else "")


def describe() -> dict[str, Any]:
    return {
        "versions": {"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
        "hardware": {
            "system": f"{platform.system()} {platform.machine()}",
            "cpus": os.cpu_count(),
            "instructions": torch.backends.cpu.get_cpu_capability(),
            "threads": torch.get_num_threads(),
            "memory_gb": round(psutil.virtual_memory().total / 2**30),
        },
        "commit": _commit(),
        "fast": fast.enabled(),
        "model_revisions": {},
    }


def peak_memory_mb() -> int:
    if sys.platform == "win32":
        return round(psutil.Process().memory_info().peak_wset / 2**20)
    if sys.platform == "linux":  # there, getrusage would count the peak of our parent too
        status = Path("/proc/self/status").read_text(encoding="utf-8")
        return round(int(status.partition("VmHWM:")[2].split()[0]) / 2**10)
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20)
