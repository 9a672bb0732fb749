"""How methnb says that input is wrong, or that it was changed."""

import difflib
import importlib
import itertools
import warnings
from collections.abc import Collection, Iterable, Mapping
from types import ModuleType
from typing import Any, TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """The input cannot give a right answer. The message names the cause and the cure."""


class InputWarning(UserWarning):
    """The analysis went on, but its reader must know about this."""


def warn(notes: list[str], message: str) -> None:
    """Keep a message in a result's notes and raise it as a warning; reports show it at their top."""
    notes.append(message)
    warnings.warn(message, InputWarning, stacklevel=3)


def listing(items: Collection[Any], most: int = 8) -> str:
    """Quote the first few items for a message.

    >>> listing(["a", "b", "c"], most=2)
    "'a', 'b' and 1 more"
    """
    shown = ", ".join(repr(str(item)[:80]) for item in itertools.islice(items, most))
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def count(number: int, noun: str) -> str:
    """A number with its noun.

    >>> count(1, "CpG"), count(1200, "CpG")
    ('1 CpG', '1,200 CpGs')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def unknown(what: str, name: Any, known: Iterable[Any]) -> InputError:
    """The error for a name that is not among the known ones, with the nearest of them."""
    names = {str(option).casefold(): str(option) for option in known}
    nearest = difflib.get_close_matches(str(name).casefold(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {names[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {what} {str(name)!r}.{hint} Choose from: {listing(names.values(), 45)}.")


def choose(what: str, name: Any, options: Mapping[Any, T]) -> T:
    """Look up an option, or refuse its name."""
    if name not in options:
        raise unknown(what, name, options)
    return options[name]


def optional_import(module: str, extra: str) -> ModuleType:
    """Import a library that comes with one of methnb's extras."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"This needs {module}: install methnb with its extra '[{extra}]'.") from error
