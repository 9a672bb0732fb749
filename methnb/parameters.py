"""A notebook's parameters: declared one to a line as `name: type = default  # help`, and checked before any work."""

import ast
from collections.abc import Mapping
from typing import Any, NamedTuple

from methnb.errors import InputError, choose

TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Parameter(NamedTuple):
    type: str  # str, int, float, bool, dict, or a list of one of these
    default: Any
    help: str


def declared(source: str) -> dict[str, Parameter]:
    """The parameters in the source of a cell.

    >>> declared("alpha: float = 0.05  # the FDR level")
    {'alpha': Parameter(type='float', default=0.05, help='the FDR level')}
    """
    lines = source.splitlines()
    return {
        ast.unparse(node.target): Parameter(
            ast.unparse(node.annotation),
            ast.literal_eval(node.value),
            lines[(node.end_lineno or 0) - 1].partition("  # ")[2],
        )
        for node in ast.parse(source).body
        if isinstance(node, ast.AnnAssign) and node.value is not None
    }


def check(values: Mapping[str, Any], parameters: Mapping[str, Parameter]) -> dict[str, Any]:
    """Give each value its declared type, or refuse it. Text stays text, and `a,b` is a list where one is declared."""
    checked = {}
    for name, value in values.items():
        kind = choose("parameter", name, parameters).type
        try:
            checked[name] = _convert(value, kind)
        except (ValueError, TypeError, KeyError):
            raise InputError(f"Parameter {name!r} must be of type {kind}, but it is {value!r}.") from None
    return checked


def _convert(value: Any, kind: str) -> Any:
    if kind.startswith("list["):
        if isinstance(value, str):
            value = [part.strip() for part in value.split(",") if part.strip()]
        return [_convert(item, kind[5:-1]) for item in (value if isinstance(value, list | tuple) else [value])]
    if kind == "dict":
        import yaml

        try:
            return dict(yaml.load(value, yaml.BaseLoader) or {}) if isinstance(value, str) else dict(value)
        except yaml.YAMLError as error:
            raise ValueError(value) from error
    if value is None or isinstance(value, list | dict):
        raise TypeError(value)
    if kind == "bool":
        return TRUTH[str(value).casefold()]
    converted = {"str": str, "int": int, "float": float}[kind](str(value))
    if converted != converted:
        raise ValueError(value)
    return converted
