"""A digest of settings, data and code, under which a result may be stored and found again."""

import dataclasses
import functools
import hashlib
import pickle
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = (str(_PACKAGE), *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")))
_CLASS_DEBRIS = ("__dict__", "__weakref__", "__slotnames__", "_abc_impl")


def fingerprint(*things: Any) -> str:
    """Differs if anything in `things` does, or the source of methnb.

    A user's function is followed through its code, defaults, closure, and the globals and modules that it names; an
    installed library counts by its version. What cannot be inspected gets a digest that never comes again. The
    contents of files that a function reads, and modules that it imports only as it runs, are not seen.

    >>> fingerprint(lambda x: x + 1) == fingerprint(lambda x: x + 1) != fingerprint(lambda x: x + 2)
    True
    """
    digest = hashlib.sha256(_package_digest())
    for part in _parts(things, {}):
        data = part if isinstance(part, bytes) else part.encode()
        digest.update(b"%d:%b" % (len(data), data))
    return digest.hexdigest()[:32]


@functools.cache
def _package_digest() -> bytes:
    sources = b"".join(path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))
    return hashlib.sha256(sources + np.__version__.encode()).digest()


def _parts(thing: Any, seen: dict[int, tuple[int, Any]]) -> Iterator[str | bytes]:
    if thing is None or isinstance(thing, str | bytes | int | float):
        yield repr(thing)
    elif id(thing) in seen:
        yield f"as before {seen[id(thing)][0]}"
    else:
        seen[id(thing)] = len(seen), thing  # holding it keeps its id from being used again
        members = _members(thing)
        yield f"{type(thing).__name__} {len(members)}"
        if isinstance(members, bytes):
            yield members
        else:
            for member in members:
                yield from _parts(member, seen)


def _members(thing: Any) -> list[Any] | bytes:
    """What an object is made of, or its bytes."""
    match thing:
        case FunctionType() | ModuleType() | type() if name := _installed_name(thing):
            return [name, _closure(thing)]  # a library's decorator may enclose a user's function
        case list() | tuple():
            return list(thing)
        case set() | frozenset():
            return sorted(thing, key=repr)
        case Mapping():
            return list(thing.items())
        case pd.DataFrame() | pd.Series():
            return [*thing.axes, thing.to_numpy()]
        case pd.Index() | np.ndarray():
            array = np.asarray(thing)
            data = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
            return f"{array.dtype}{array.shape}".encode() + data
        case functools.partial():
            return [thing.func, thing.args, thing.keywords]
        case MethodType():
            return [thing.__func__, thing.__self__]
        case CodeType():
            return [thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames]
        case FunctionType():
            named = {name: thing.__globals__[name] for name in _names(thing.__code__) if name in thing.__globals__}
            return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, _closure(thing), named, vars(thing)]
        case ModuleType() | type():
            own = {name: value for name, value in vars(thing).items() if name not in _CLASS_DEBRIS}
            if isinstance(thing, ModuleType):
                return [(name, value) for name, value in own.items() if not name.startswith("__")]
            return [thing.__bases__, own]
        case staticmethod() | classmethod():
            return [thing.__func__]
        case property():
            return [thing.fget]
        case _ if dataclasses.is_dataclass(thing):
            return [type(thing), getattr(thing, "__dict__", None) or dataclasses.astuple(thing)]  # type: ignore[arg-type]
    try:
        wrapped = getattr(thing, "__wrapped__", None)
        if wrapped is not None:  # a cached or compiled function
            return [type(thing), wrapped]
        return [type(thing), pickle.dumps(thing), getattr(thing, "__dict__", None)]
    except Exception:  # pickling raises many kinds
        return uuid.uuid4().bytes


def _names(code: CodeType) -> list[str]:
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return [*code.co_names, *inner]


def _closure(thing: Any) -> list[Any]:
    return [cell.cell_contents for cell in thing.__closure__ or ()] if isinstance(thing, FunctionType) else []


def _installed_name(thing: Any) -> str:
    """The name and version of a function, class or module of a library; empty if it is the user's own."""
    module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or ""
    if isinstance(thing, FunctionType):  # a wrapper may have taken a library function's name, but not its file
        file, name = thing.__code__.co_filename, f"{thing.__code__.co_qualname} {thing.__code__.co_firstlineno}"
    else:
        file, name = getattr(sys.modules.get(module), "__file__", None) or "", thing.__name__
    built_in = file.startswith("<frozen") or (not file and module in sys.builtin_module_names)
    if module == "__main__" or not (built_in or any(Path(file).is_relative_to(root) for root in _LIBRARIES)):
        return ""
    return f"{module} {name} {getattr(sys.modules.get(module.partition('.')[0]), '__version__', '')}"
