"""Finding a model's folder, and refusing one that could not, or should not, be loaded."""

import hashlib
import json
import re
from collections.abc import Collection
from pathlib import Path

import httpx2
import huggingface_hub
import safetensors
import transformers
from huggingface_hub import constants, errors

from privlab.errors import InputError
from privlab.lm import revisions

ADAPTER = "adapter_model.safetensors"
FILES = [
    "*.json",
    "*.jinja",
    "*.txt",
    "*.model",
    "model*.safetensors",
    ADAPTER,
]  # no pickle or code
TOKENIZERS = ["tokenizer.json", "vocab.*", "*.model"]

# trl reports every trainer to the Hub. The variable for this is read only once, on import.
constants.HF_HUB_DISABLE_TELEMETRY = True


def locate(name: str) -> tuple[Path, str]:
    """A model's folder and revision. A Hub model is downloaded once, and never asked for again."""
    if not (folder := Path(name).expanduser()).is_dir():
        folder = _from_hub(name)
        _require_whole(name, folder)
        return folder, folder.name
    _require_whole(name, folder)
    digest = hashlib.sha256()
    for path in sorted(path for pattern in FILES for path in folder.glob(pattern)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return folder, digest.hexdigest()


def adapter_in(name: str) -> Path | None:
    """The folder of a peft adapter, or None if this names a whole model."""
    if not (folder := Path(name).expanduser()).is_dir():
        folder = _from_hub(name)
    if not (folder / "adapter_config.json").exists():
        return None
    if not (folder / ADAPTER).exists():
        raise InputError(f"adapter {name!r} has no {ADAPTER}; privlab loads no pickle")
    with (folder / ADAPTER).open("rb") as file:
        revisions.used[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return folder


def require_kind(name: str, kinds: Collection[str] = ()) -> Path:
    """The folder of a model that writes text, and is of one of `kinds` if any are given."""
    config = _config(folder := locate(name)[0])
    if kinds and config["model_type"] not in kinds:
        raise InputError(f"model {name!r} is of type {config['model_type']!r}, not one of {kinds}")
    classes = config.get("architectures") or []
    if classes and not any(each.endswith(("CausalLM", "LMHeadModel")) for each in classes):
        raise InputError(f"model {name!r} is a {classes[0]}, not a causal language model")
    return folder


def _from_hub(name: str) -> Path:
    def snapshot(offline: bool) -> Path:
        found = huggingface_hub.snapshot_download(
            name,
            revision=revisions.PINNED.get(name),
            allow_patterns=FILES,
            ignore_patterns="*/*",
            local_files_only=offline,
        )
        return Path(found)

    huggingface_hub.utils.disable_progress_bars()
    try:
        try:
            if any((cached := snapshot(offline=True)).glob("*.safetensors")):
                return cached
        except errors.LocalEntryNotFoundError:
            pass
        return snapshot(offline=False)
    except errors.GatedRepoError:
        cause = f"is gated: ask for access at https://huggingface.co/{name}, "
        cause += "and then run `hf auth login`"
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        cause = "is not a folder, nor a public model on the Hub: check its spelling"
    except (errors.LocalEntryNotFoundError, httpx2.TransportError) as error:
        cause = f"has not been downloaded, and {constants.ENDPOINT} "
        if isinstance(answer := error.__cause__, errors.HfHubHTTPError):  # as a mirror may
            cause += f"answers {answer.response.status_code}: check its spelling, or try later"
        else:
            cause += "cannot be reached: check the network, or name a folder"
    except OSError as error:
        said = str(error).strip().splitlines()[0]
        cause = f"cannot be downloaded into {constants.HF_HUB_CACHE}: {said}"
    raise InputError(f"model {name!r} {cause}")


def _config(folder: Path) -> dict:
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except FileNotFoundError:
        advice = "merge an adapter into its model first"
        raise InputError(f"{folder} has no config.json; {advice}") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / 'config.json'} is damaged: {error}") from None


def _require_whole(name: str, folder: Path) -> None:
    if (kind := _config(folder).get("model_type")) not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"model {name!r} is of type {kind!r}, which transformers does not have; "
            "privlab never runs a model's own code"
        )
    if not (weights := sorted(folder.glob("model*.safetensors"))):
        raise InputError(f"model {name!r} has no safetensors weights; privlab loads no pickle")
    for path in weights:
        if (shard := re.search(r"-of-(\d+)", path.name)) and int(shard[1]) > len(weights):
            raise InputError(f"model {name!r} has {len(weights)} of its {int(shard[1])} files")
        try:
            safetensors.safe_open(path, "pt")
        except safetensors.SafetensorError:
            raise InputError(f"{path} is damaged; delete {folder}, and get it again") from None
    if not any(path for pattern in TOKENIZERS for path in folder.glob(pattern)):
        raise InputError(f"model {name!r} has no tokenizer; save one in {folder}")
