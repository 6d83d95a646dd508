"""The shrinker for all cases: fewer records, simpler parameters, smaller numbers, fewer moves."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from feedcheck.suites.programs.language import Move
from feedcheck.suites.programs.subject import LoaderSubject
from feedcheck.toolkit import fewer
from feedcheck.toolkit.sizes import lower

T = TypeVar("T")
# The shrinker lowers the numbers in the fields of these names, down to these values.
_LEAST = {
    "world_size": 2,
    "seed": 0,
    "epoch": 0,
    "epochs_after": 1,
    "passes": 3,
    "cut": 1,
    "reached": 1,
    "hops": 1,
    "steps": 1,
}


def smaller(subject: LoaderSubject, case: Any, fixed: Collection[str] = ()) -> Iterator[Any]:
    """Yield simpler cases, boldest first. The fields that `fixed` names stay as they are."""
    yield from smaller_loaders(subject, case)
    yield from _with_a_simpler_field(case, {"records", "params", *fixed}, fixed)


def smaller_loaders(subject: LoaderSubject, case: Any) -> Iterator[Any]:
    """Yield the case with fewer records, and then with simpler parameters."""
    yield from (replace(case, records=records) for records in fewer(case.records or []))
    yield from (replace(case, params=params) for params in subject.factory.simpler(case.params))


def _with_a_simpler_field(
    value: Struct, skipped: Collection[str], fixed: Collection[str]
) -> Iterator[Any]:
    for name in value.__struct_fields__:
        if name not in skipped:
            for simpler in _simpler(getattr(value, name), name, fixed):
                yield replace(value, **{name: simpler})


def _simpler(value: Any, field: str, fixed: Collection[str]) -> Iterator[Any]:
    if isinstance(value, Move):
        yield from _simpler_moves(value)
    elif isinstance(value, Struct):
        yield from _with_a_simpler_field(value, fixed, fixed)
    elif isinstance(value, list):
        yield from _shorter(value)
        for index, item in enumerate(value):
            for simpler in _simpler(item, field, fixed):
                yield [*value[:index], simpler, *value[index + 1 :]]
    elif isinstance(value, dict) and value:
        yield {}
    elif field in _LEAST:
        yield from lower(value, _LEAST[field])


def _shorter(items: Sequence[T]) -> Iterator[list[T]]:
    """Yield the items without a long part at their end, and then without any short part."""
    yield from ([*items[:size]] for size in lower(len(items), 1))
    for size in (3, 2, 1):
        for index in reversed(range(len(items))):
            if rest := [*items[:index], *items[index + size :]]:
                yield rest


def _simpler_moves(move: Move) -> Iterator[Move]:
    yield from (replace(move, detour=tuple(each)) for each in _shorter(move.detour))
    if move.do in ("rewind", "peek-and-restart"):
        yield Move("restart", via=move.via)
    if move.via:
        yield replace(move, via="")
    if move.do == "take":
        yield from (Move("take", count) for count in lower(move.count, 1))
