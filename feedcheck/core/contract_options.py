"""Converts options from TOML, Python or `--set` text into the Struct that a contract declares."""

import contextlib
import json
import typing
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from feedcheck.core.exceptions import CannotJudge
from feedcheck.core.phrases import unknown


class NoOptions(Struct, frozen=True):
    """The options of a contract that has none."""


class OptionHelp(NamedTuple):
    name: str
    default: Any
    values: str
    meaning: str


def describe_options(declared: type[Struct]) -> list[OptionHelp]:
    """Return the help for each option. Its meaning comes from `Meta(description=...)`."""
    described = []
    defaults = msgspec.to_builtins(declared())
    for field in msgspec.structs.fields(declared):
        info = msgspec.inspect.type_info(field.type)
        meaning = ""
        if isinstance(info, msgspec.inspect.Metadata):
            meaning = (info.extra_json_schema or {}).get("description", "")
        described.append(OptionHelp(field.name, defaults[field.name], _values(info), meaning))
    return described


def resolve_options(contract: str, declared: type[Struct], given: Mapping[str, Any]) -> Struct:
    """Return the declared defaults, overridden by the options in `given`."""
    types = typing.get_type_hints(declared, include_extras=True)
    chosen = {}
    for name, value in given.items():
        if name not in declared.__struct_fields__:
            raise CannotJudge(unknown(f"{contract} option", name, declared.__struct_fields__))
        for reading in _readings(value):
            try:
                chosen[name] = msgspec.convert(reading, types[name], strict=False)
                break
            except msgspec.ValidationError:
                continue
        else:
            accepted = _values(msgspec.inspect.type_info(types[name]))
            raise CannotJudge(f"option {name} cannot be {value!r}. It takes {accepted}.")
    return declared(**chosen)


def _readings(value: Any) -> Iterator[Any]:
    """Yield the ways to read a `--set` value: as it is, as JSON, and as a list with commas."""
    yield value
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            yield json.loads(value)
        yield [part.strip(" '\"") for part in value.strip("[]").split(",") if part.strip()]


def _values(info: msgspec.inspect.Type) -> str:
    kinds = msgspec.inspect
    match info:
        case kinds.Metadata():
            return _values(info.type)
        case kinds.LiteralType():
            return " | ".join(map(str, info.values))
        case kinds.UnionType():
            return " | ".join(_values(each) for each in info.types)
        case kinds.CollectionType():
            return f"a list, each {_values(info.item_type)}"
        case kinds.DictType():
            return "a table"
        case kinds.IntType() | kinds.FloatType():
            noun = "a whole number" if isinstance(info, kinds.IntType) else "a number"
            low = "" if info.ge is None else f" from {info.ge:g}"
            high = "" if info.le is None else f" to {info.le:g}"
            return noun + low + high
        case kinds.BoolType():
            return "true | false"
        case _:
            return "a name"
