"""A digest of a computation: its inputs by content, and all of our code that it can reach.

Code is read from the running functions' instructions rather than from files. So comments and
docstrings do not count, a function redefined in a notebook does, and a file edited under a
running kernel cannot file old results under new code.
"""

import dis
import hashlib
import re
import sys
from collections.abc import Iterator
from functools import cache, cached_property, partial
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import torch
import xxhash

OURS = ("privlab", "__main__")
PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, range, slice, PurePath)


def fingerprint(*values: Any) -> str:
    digest = _Digest()
    digest.add((sys.version_info[:2], values))
    return digest.hash.hexdigest()


def _is_ours(module: str | None) -> bool:
    return (module or "").partition(".")[0] in OURS


def _library_name(module: str | None, name: str = "") -> str:
    package = sys.modules.get((module or "").partition(".")[0])
    return f"{module}.{name} {getattr(package, '__version__', '')}"


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    yield "arguments", (code.co_argcount, code.co_varnames)
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from _instructions(instruction.argval)
        elif instruction.opcode in dis.hasjrel:  # offsets shift when a docstring is added
            yield instruction.opname, instruction.arg
        elif instruction.opname != "NOP":
            yield instruction.opname, instruction.argval


@cache
def _summary(code: CodeType) -> tuple[str, list[str], list[str]]:
    """A digest of the instructions, and the global names and the attributes that they load."""
    steps = list(_instructions(code))
    names = [name for op, name in steps if op == "LOAD_GLOBAL"]
    attributes = [name for op, name in steps if op in ("LOAD_ATTR", "LOAD_METHOD")]
    return fingerprint(steps), names, attributes


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        # Holding the objects keeps their ids from being reused by temporaries.
        self.visited: dict[int, tuple[int, Any]] = {}

    def text(self, text: str) -> None:
        self.hash.update(f"{len(text)}:{text}".encode(errors="backslashreplace"))

    def add(self, value: Any) -> None:
        self.text(type(value).__name__)
        if isinstance(value, (*PLAIN, np.generic, np.dtype)):
            self.text(repr(value))
        elif isinstance(value, list | tuple):
            self.text(str(len(value)))
            for item in value:
                self.add(item)
        elif isinstance(value, dict):
            self.add(list(value.items()))
        elif isinstance(value, set | frozenset):
            self.add(sorted(map(fingerprint, value)))
        elif isinstance(value, np.ndarray | torch.Tensor | pd.DataFrame | pd.Series | pd.Index):
            self.data(value)
        elif isinstance(value, pd.api.extensions.ExtensionDtype):
            self.text(repr(value))
        elif id(value) in self.visited:
            self.text(f"again {self.visited[id(value)][0]}")
        else:
            self.visited[id(value)] = len(self.visited), value
            self.add(self.parts(value))

    def data(self, value: Any) -> None:
        if isinstance(value, torch.Tensor):
            self.text(f"{value.dtype} {value.shape}")
            flat = value.detach().cpu().contiguous().view(-1)
            # SHA-256 would take a quarter of a cached notebook's time to read its weights.
            self.hash.update(xxhash.xxh3_128_digest(flat.view(torch.uint8).numpy().data))
        elif isinstance(value, pd.DataFrame):
            self.add([value.index, *(column for _, column in value.items())])
        elif isinstance(value, pd.Series | pd.Index):
            self.add([value.name, value.dtype, pd.util.hash_pandas_object(value).to_numpy()])
        elif value.dtype.names:  # field by field, since the padding between them is arbitrary
            self.add([value[name] for name in value.dtype.names])
        elif value.dtype.hasobject:
            self.add(value.tolist())
        else:
            self.text(f"{value.dtype} {value.shape}")
            self.hash.update(value.tobytes())

    def parts(self, value: Any) -> Any:
        """What decides the behaviour of a function, class, module or other object."""
        if isinstance(value, ModuleType):
            return _library_name(value.__name__)
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, re.Pattern):
            return value.pattern, value.flags
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if isinstance(value, property):
            return value.fget
        if isinstance(value, cached_property):
            return value.func
        if hasattr(value, "__wrapped__"):  # a decorator, classmethod or staticmethod
            return value.__wrapped__
        if isinstance(value, FunctionType) and _is_ours(value.__module__):
            return self.function_parts(value)
        if isinstance(value, type) and _is_ours(value.__module__):
            members = {
                name: member
                for name, member in vars(value).items()
                if isinstance(member, FunctionType) or not name.startswith(("__", "_abc", "_is_"))
            }
            return value.__qualname__, value.__bases__, members
        if isinstance(value, type | FunctionType | BuiltinFunctionType | np.ufunc):
            return _library_name(getattr(value, "__module__", "numpy"), value.__name__)
        if hasattr(value, "cache_key"):  # too large to read whole, so it says what identifies it
            return type(value), value.cache_key()
        if type(value).__name__ == "_tuplegetter":  # a field of a NamedTuple
            return None
        try:  # the recipe by which Python would copy the object
            recipe = value.__reduce_ex__(4)
        except TypeError:
            raise TypeError(f"a cached stage cannot depend on a {type(value).__name__}") from None
        return [list(part) if isinstance(part, Iterator) else part for part in recipe]

    def function_parts(self, function: FunctionType) -> Any:
        instructions, names, attributes = _summary(function.__code__)
        used = {name: function.__globals__.get(name) for name in names}
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        # For `metrics.mark(...)`, follow `mark` rather than the whole of `metrics`.
        reached = [*used.values(), *closure]
        modules: list[ModuleType] = []
        for value in reached:
            if isinstance(value, ModuleType) and _is_ours(value.__name__) and value not in modules:
                modules.append(value)
                reached += [vars(value)[name] for name in attributes if name in vars(value)]
        return instructions, function.__defaults__, function.__kwdefaults__, reached
