"""A pack: a finished run's stages in one file, so that students need not compute them.

The cache's keys cover a stage's arguments, bit for bit, and so miss on another processor. A pack's
keys leave the arguments out. That is sound only while they follow from the same code, parameters
and earlier stages, so `cache` stops reading a pack at the first stage that it lacks.
"""

import hashlib
import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from privlab import folders
from privlab.errors import InputError
from privlab.suite import cache, notebooks, parameters, provenance, results, studies
from privlab.suite.files import replacing

FORMAT = 1
MANIFEST = "pack.json"
KEYS = "cache_keys.json"  # in a study's folder: its stages' keys in a pack, and in the cache


def is_shareable(values: Mapping[str, Any]) -> bool:
    """A model or an endpoint that the user names may have learnt from their own data."""
    named = any(value for name, value in values.items() if name.endswith(("model", "_url")))
    return not (named or parameters.are_private(values))


def record(folder: Path) -> None:
    content = {"code": provenance.release(), "stages": cache.packable}
    with replacing(folder / KEYS) as partial:
        partial.write_text(json.dumps(content), encoding="utf-8")


def _lesson(notebook: Path) -> list[str]:
    """Its code, but for its parameters."""
    return [
        cell["source"]
        for cell in notebooks.cells(notebook)
        if cell["cell_type"] == "code"
        and not any(tag.endswith("parameters") for tag in cell["metadata"].get("tags", []))
    ]


def _stages(folder: Path) -> dict[str, Path]:
    study = studies.named(results.read(folder)["study"])
    if not study.package or _lesson(folder / "notebook.ipynb") != _lesson(study.notebook):
        raise InputError(
            f"{folder} did not run this release's notebook, and an edited one may read your own "
            "data; pack a run of the study itself"
        )
    if not (folder / KEYS).exists():
        raise InputError(f"{folder} used your own data or model, which a pack must not hold")
    recorded = json.loads((folder / KEYS).read_bytes())
    if recorded["code"] != provenance.release():
        raise InputError(f"privlab or its packages have changed since {folder}; run it again")
    paths = {key: cache.entry_path(local) for key, local in recorded["stages"].items()}
    if not paths or not all(path.exists() for path in paths.values()):
        raise InputError(f"the cache does not hold the stages of {folder}; run it again")
    return paths


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def pack(run: Path, out: Path) -> list[str]:
    """Returns a line for each study that it holds."""
    if out.exists() and not _is_pack(out):
        raise InputError(f"{out} is not a pack, and would be overwritten; name another file")
    each = results.study_folders(run)
    stages = {key: path for folder in each for key, path in _stages(folder).items()}
    manifest: dict[str, Any] = {
        "format": FORMAT,
        "code": provenance.release(),
        "studies": [_described(results.read(folder)) for folder in each],
        "stages": {key: _checksum(path) for key, path in stages.items()},
    }
    with replacing(out) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(MANIFEST, json.dumps(manifest, indent=1))
        for key, path in stages.items():
            archive.write(path, key)
    return manifest["studies"]


def _described(run: results.Results) -> str:
    defaults = parameters.declared(studies.named(run["study"]).notebook)
    unusual = [f"{n} = {it!r}" for n, it in run["parameters"].items() if it != defaults[n].default]
    return f"{run['study']}, with {', '.join(unusual) or 'its default parameters'}"


def _is_pack(path: Path) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, MANIFEST).exists()


def _require_same_release(file: Path, theirs: Mapping[str, str]) -> None:
    ours = provenance.release()
    if unlike := [name for name in ours if ours[name] != theirs.get(name)]:
        if "privlab" in unlike:
            raise InputError(f"{file} was made with another version of privlab; install that one")
        wanted = " ".join(f'"{name}=={theirs[name]}.*"' for name in unlike)
        raise InputError(f"{file} was made with other versions; first: pip install {wanted}")


def _opened(file: Path) -> zipfile.ZipFile:
    """Nothing in a pack is compressed, so none can swell to fill a disk."""
    archive = zipfile.ZipFile(file)
    if sum(member.file_size for member in archive.filelist) > file.stat().st_size:
        archive.close()
        raise ValueError("it holds more than its own size")
    return archive


def unpack(file: Path) -> Sequence[str]:
    """Check every stage, and only then put them in the cache. Returns what `pack` did."""
    if not file.is_file():
        raise InputError(f"{file}: no such file")
    home = folders.in_cache(cache.entry_path("").parent.name)
    with tempfile.TemporaryDirectory(dir=home) as drafts:
        try:
            with _opened(file) as archive:
                manifest = json.loads(archive.read(MANIFEST))
                if manifest["format"] != FORMAT:
                    raise InputError(f"{file} was made with another version of privlab")
                _require_same_release(file, manifest["code"])
                for key, checksum in manifest["stages"].items():
                    if not re.fullmatch("[0-9a-f]{64}", key):
                        raise ValueError("a stage is misnamed")
                    with archive.open(key) as source, Path(drafts, key).open("wb") as draft:
                        shutil.copyfileobj(source, draft)
                    if _checksum(Path(drafts, key)) != checksum:
                        raise ValueError("a stage's checksum is wrong")
                    _opened(Path(drafts, key)).close()
                    _value, _seconds = cache.read(Path(drafts, key))
                described = list(map(str, manifest["studies"]))
        except (InputError, OSError):
            raise
        except Exception as error:  # one wrong byte in a zip file can raise almost anything
            raise InputError(f"{file} is not a pack, or is damaged: {error}") from error
        for draft_path in Path(drafts).iterdir():
            draft_path.replace(cache.packed_path(draft_path.name))
    return described
