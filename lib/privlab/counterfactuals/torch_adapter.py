"""How a torch module is called: with one tensor or several, in the dtypes that it takes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import chain, product
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from privlab.counterfactuals.adapters import Adapter, Encode, all_numbers, as_array, numbers_in
from privlab.errors import InputError

# A module does not say which dtypes it takes, so these are tried in turn on the training rows.
CASTS = ("tensors as given", "whole numbers kept", "all floats")


def _tensor(part: Any) -> Tensor:
    if torch.is_tensor(part):
        return part
    if isinstance(part, pd.Series):
        return _tensor(part.to_frame())[:, 0]
    if isinstance(part, pd.DataFrame) and all_numbers(part):
        part = numbers_in(part)
    try:
        array = part.toarray() if sparse.issparse(part) else np.array(part)
        kept = {"b": bool, "i": np.int64, "u": np.int64}  # an embedding takes no smaller integers
        return torch.tensor(array.astype(kept.get(array.dtype.kind, float)))
    except (TypeError, ValueError):
        raise InputError(
            "encode must return numbers: a tensor or an array, or a tuple or dict of those"
        ) from None


def _parts(inputs: Any) -> list[Any] | None:
    """The separate inputs in what `encode` returned. A list of rows is one input."""
    if isinstance(inputs, Mapping):
        return list(inputs.values())
    if isinstance(inputs, tuple) and all(hasattr(part, "shape") for part in inputs):
        return list(inputs)
    if isinstance(inputs, list) and all(
        torch.is_tensor(part) or getattr(part, "ndim", 0) > 1 for part in inputs
    ):
        return inputs
    return None


class TorchAdapter(Adapter):
    def __init__(self, model: torch.nn.Module, encode: Encode | None, sample: pd.DataFrame) -> None:
        if encode is None and not all_numbers(sample):
            raise InputError(
                "a torch module takes numbers, and some columns are not: "
                "pass encode=, the function that turned your training frame into its input"
            )
        super().__init__(model, encode)
        self.form = self.inputs(sample)
        self.several = _parts(self.form) is not None
        self.cast, self.unpacked = CASTS[0], self.several
        self.tensors(sample)  # a fault of `encode` is not the module's
        errors = []
        for unpacked, cast in product([True, False] if self.several else [False], CASTS):
            self.unpacked, self.cast = unpacked, cast
            try:
                self.scores(sample)
                return
            except Exception as error:  # the user's module may raise anything
                errors.append(error)
        raise errors[0]

    def tensors(self, frame: pd.DataFrame) -> list[Tensor]:
        """The module's inputs, on its device."""
        weights = chain(self.model.parameters(), self.model.buffers())
        like = next((weight for weight in weights if weight.is_floating_point()), torch.empty(0))
        inputs, found = self.inputs(frame), []
        for part in _parts(inputs) or [inputs]:
            tensor = _tensor(part)
            as_given = self.cast == "tensors as given" and torch.is_tensor(part)
            whole = self.cast == "whole numbers kept" and not tensor.is_floating_point()
            found.append(tensor.to(like.device if as_given or whole else like))
        return found

    def forward(self, tensors: Sequence[Tensor]) -> Tensor:
        if not self.several:
            output = self.model(tensors[0])
        elif isinstance(self.form, Mapping):
            named = dict(zip(self.form, tensors, strict=True))
            output = self.model(**named) if self.unpacked else self.model(named)
        elif self.unpacked:
            output = self.model(*tensors)
        else:
            output = self.model(getattr(self.form, "_make", type(self.form))(tensors))
        if isinstance(output, Mapping):
            output = output.get("logits")
        if not torch.is_tensor(output):
            raise InputError("the module must return one tensor, or a dict with 'logits'")
        return output

    def scores(self, frame: pd.DataFrame) -> Any:
        with torch.no_grad(), self._evaluating():
            return as_array(self.forward(self.tensors(frame)))

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """Switch off dropout and batch statistics, and leave the module as it was found."""
        modes = [(part, part.training) for part in self.model.modules()]
        self.model.eval()
        try:
            yield
        finally:
            for part, training in modes:
                part.training = training

    @contextmanager
    def differentiable(self) -> Iterator[None]:
        """Gradients flow, whether or not the caller has switched them off."""
        own = self.model
        with torch.inference_mode(False), torch.enable_grad():
            # Weights that were made in inference mode cannot take part in a backward pass.
            if any(weight.is_inference() for weight in chain(own.parameters(), own.buffers())):
                self.model = deepcopy(own)
            try:
                with self._evaluating():
                    yield
            finally:
                self.model = own
