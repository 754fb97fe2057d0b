"""The checks that precede a run, as far as the studies share them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import torch

from privlab import lm
from privlab.errors import InputError, option, require_within, unknown
from privlab.lm.loading import choose_device
from privlab.suite import hyperparameters

Parameters = Mapping[str, Any]
S = TypeVar("S", bound=Any)
USABLE_SHARE = 0.9  # of the memory that a card is sold with: error correction keeps the rest


def profile_of(parameters: Parameters, profiles: Mapping[str, S]) -> S:
    """The sizes of the run's profile, with the user's model if they named one, and overrides."""
    sizes = profiles[parameters["profile"]]
    return overridden(replace(sizes, model=parameters["model"] or sizes.model), parameters)


def overridden(settings: S, parameters: Parameters, name: str = "") -> S:
    return hyperparameters.applied(settings, parameters.get("overrides", ""), name)


def require_limits(parameters: Parameters, limits: Mapping[str, tuple[float, float]]) -> None:
    for name, (least, most) in limits.items():
        require_within(name, parameters[name], least, most)


def require_choices(parameters: Parameters, choices: Mapping[str, Sequence[str]]) -> None:
    for name, valid in choices.items():
        if parameters[name] not in valid:
            raise unknown(name, parameters[name], valid)


def require_gpu(parameters: Parameters, model: str, gigabytes: int) -> None:
    """The paper profile's own model needs a CUDA GPU of this size. Any other is the user's call."""
    device = choose_device(parameters["device"])
    if parameters["profile"] != "paper" or parameters["model"]:
        return
    needs = f"the paper profile's model, {model}, needs a CUDA GPU of {gigabytes} GB"
    remedy = f"name a model with {option('model')} to go on without one"
    if device.type != "cuda":
        raise InputError(f"{needs}; {remedy}")
    has = torch.cuda.get_device_properties(device).total_memory / 1e9
    if has < USABLE_SHARE * gigabytes:
        raise InputError(f"{needs}, and this one has {has:.0f}; {remedy}")


def require_models(
    parameters: Parameters, model: str, helpers: Sequence[str], kinds: Collection[str] = ()
) -> None:
    """Fetch and check the study's `model`, and the `helpers` that tiny ones replace at smoke."""
    if model:
        lm.require_kind(model, kinds)
    for name in helpers if parameters["profile"] != "smoke" else []:
        lm.locate(name)
