"""A digest of values by their content. `provenance` answers for the code behind them."""

import dis
import hashlib
import re
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import torch
import xxhash

PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, range, slice)


def fingerprint(*values: Any) -> str:
    digest = _Digest()
    digest.add(values)
    return digest.hash.hexdigest()


def _globals_read(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from _globals_read(instruction.argval)
        elif instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        # Holding the objects keeps their ids from being reused by temporaries.
        self.visited: dict[int, tuple[int, Any]] = {}

    def text(self, text: str) -> None:
        self.hash.update(f"{len(text)}:{text}".encode(errors="backslashreplace"))

    def add(self, value: Any) -> None:
        kind = type(value)
        self.text(f"{kind.__module__}.{kind.__qualname__}")
        if kind.__module__ == "__main__":
            self.add(kind)
        if isinstance(value, (*PLAIN, np.generic, np.dtype, pd.api.extensions.ExtensionDtype)):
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
        elif id(value) in self.visited:
            self.text(f"again {self.visited[id(value)][0]}")
        else:
            self.visited[id(value)] = len(self.visited), value
            self.add(_parts(value))

    def data(self, value: Any) -> None:
        if isinstance(value, torch.Tensor):
            self.text(f"{value.dtype} {value.shape}")
            flat = value.detach().cpu().contiguous().view(-1)
            # SHA-256 would take a quarter of a cached notebook's time to read its weights.
            self.hash.update(xxhash.xxh3_128_digest(flat.view(torch.uint8).numpy().data))
        elif isinstance(value, pd.DataFrame):
            self.add([value.index, *(column for _, column in value.items())])
        elif isinstance(value, pd.Series | pd.Index):
            if value.dtype == object:  # pandas would hash 1 as it does "1"
                self.add([value.tolist(), getattr(value, "index", None)])
            else:
                self.add(pd.util.hash_pandas_object(value).to_numpy())
            self.add([value.name, value.dtype, getattr(value.dtype, "categories", None)])
        elif value.dtype.names:  # field by field, since the padding between them is arbitrary
            self.add([value[name] for name in value.dtype.names])
        elif value.dtype.hasobject:
            self.add(value.tolist())
        else:
            self.text(f"{value.dtype} {value.shape}")
            self.hash.update(value.tobytes())


def _parts(value: Any) -> Any:
    """What tells a function, class or other object from another that the same code has made."""
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, Path):
        return str(value), value.read_bytes() if value.is_file() else None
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
    if isinstance(value, CodeType):
        return value.co_qualname, value.co_code, value.co_consts, value.co_names
    if isinstance(value, FunctionType):
        code, closure = value.__code__, [cell.cell_contents for cell in value.__closure__ or ()]
        # A notebook's variables may hold what no code decides, such as a file's rows.
        names = _globals_read(code) if value.__globals__.get("__name__") == "__main__" else ()
        read = [value.__globals__.get(name) for name in names]
        return value.__module__, code, value.__defaults__, value.__kwdefaults__, closure, read
    if isinstance(value, type) and value.__module__ == "__main__":
        return value.__qualname__, value.__bases__, _own_members(value)
    if isinstance(value, type | np.ufunc):
        return getattr(value, "__module__", ""), value.__name__
    if isinstance(value, BuiltinFunctionType):  # it may be bound, as `", ".join` is
        return value.__module__, value.__qualname__, value.__self__
    if hasattr(value, "__wrapped__"):  # a classmethod, a staticmethod or a memoised function
        return value.__wrapped__
    if hasattr(value, "cache_key"):  # too large to read whole, so it says what identifies it
        return value.cache_key()
    try:  # the recipe by which Python would copy the object
        recipe = value.__reduce_ex__(4)
    except TypeError:
        raise TypeError(f"a cached stage cannot depend on a {type(value).__name__}") from None
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _own_members(kind: type) -> dict[str, Any]:
    """Of a notebook's class, without those that Python adds for its own bookkeeping."""

    def written(name: str, member: Any) -> bool:
        if isinstance(member, FunctionType):
            return member.__code__.co_name == name and member.__module__ == "__main__"
        return not name.startswith(("__", "_abc", "_is_")) and not hasattr(member, "__objclass__")

    return {name: member for name, member in vars(kind).items() if written(name, member)}
