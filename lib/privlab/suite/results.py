"""results.json: reading, writing and finding it. docs/results.md describes the format."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from privlab import folders
from privlab.errors import InputError
from privlab.suite.files import replacing

FORMAT = 1
FILE = "results.json"
STALE = "stale.txt"  # beside a reference that today's code no longer gives; it says why
FIELDS = {
    "study": str,
    "profile": str,
    "parameters": dict,
    "environment": dict,
    "seconds": int | float,
    "peak_memory_mb": int | float,
    "stages": list,
    "metrics": list,
    "claims": list,
    "series": dict,
}
ENTRY_FIELDS = {
    "metrics": {"method", "metric", "value", "low", "high", "n"},
    "claims": {"id", "statement", "paper", "measured", "verdict"},
}

Results = dict[str, Any]


def as_json(value: Any) -> Any:
    """Plain JSON: no NumPy types, null for NaN, and no more digits than mean anything."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    return value


def write(folder: Path, results: Results) -> None:
    text = json.dumps(as_json({"format": FORMAT, **results}), indent=1, ensure_ascii=False)
    with replacing(folder / FILE) as partial:
        partial.write_text(text + "\n", encoding="utf-8")


def read(folder: Path) -> Results:
    path = folder / FILE
    try:
        results = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    found = results.get("format") if isinstance(results, dict) else None
    if found != FORMAT:
        raise InputError(f"{path} has format {found!r}; this privlab reads format {FORMAT}")
    for name, kind in FIELDS.items():
        if not isinstance(results.get(name), kind):
            raise InputError(f"{path}: the field {name!r} is missing or of the wrong type")
    for name, fields in ENTRY_FIELDS.items():
        if not all(isinstance(entry, dict) and fields <= set(entry) for entry in results[name]):
            raise InputError(f"{path}: each entry of {name!r} needs {sorted(fields)}")
    return results


def study_folders(run: Path) -> list[Path]:
    """The folders of a run's studies, finished or not."""
    if (run / FILE).is_file():  # an audit, or one study of a run
        return [run]
    found = {path.parent for name in (FILE, "notebook.ipynb") for path in run.glob(f"*/{name}")}
    if not found:
        raise InputError(f"{run} holds no run: expected {run / 'STUDY' / FILE}")
    return sorted(found)


def reference_run(parameters: Mapping[str, Any]) -> Path:
    """Where the committed reference for these settings is, if there is one."""
    profile, data = parameters["profile"], parameters["data"]
    parts = ["reference", *([] if data == "builtin" else [Path(data).name])]
    parts += [] if profile == "laptop" else [profile]
    switches = sorted(name for name, value in parameters.items() if value is True)
    parts += ["extras"] if "extras" in switches else switches
    parts += [f"seed{seed}"] if (seed := parameters.get("seed")) else []
    return folders.project() / "papermill_runs" / "-".join(parts)


def reference(study: str, data: str = "builtin") -> Results:
    """The committed results of a study's default run, or of that run on a benchmark."""
    return read(reference_run({"profile": "laptop", "data": data}) / study)
