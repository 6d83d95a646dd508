"""Reading files that people may have edited, and writing files atomically."""

import codecs
import json
import os
import re
import threading
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from feedcheck.core import CannotJudge
from feedcheck.core.phrases import unknown

T = TypeVar("T")

MAX_FILE_BYTES = 1 << 20
MAX_NESTING = 64
# A parsed value takes far more memory than its text, so the number of values is limited too.
MAX_VALUES = 5_000_000
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """Read a file as UTF-8, or as UTF-16 if it starts with that byte order mark."""
    try:
        if path.exists() and not path.is_file():
            raise CannotJudge(f"{path} is not a file.")
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise CannotJudge(f"cannot read {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise CannotJudge(f"{path} is larger than the limit of {limit:,} bytes.")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise CannotJudge(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None
    return re.sub(r"\r\n?", "\n", text)


def read_json(path: Path, limit: int = MAX_FILE_BYTES) -> Any:
    too_deep = CannotJudge(f"{path} is nested deeper than the limit of {MAX_NESTING} levels.")

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise CannotJudge(f"{path} has the key {key!r} twice. Remove one.")
            found[key] = value
        return found

    text = read_text(path, limit)
    if _has_too_many_values(text):
        raise CannotJudge(f"{path} has more than the limit of {MAX_VALUES:,} keys and values.")
    try:
        data = json.loads(text, object_pairs_hook=without_repeats)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise CannotJudge(f"{path} is not complete, valid JSON: {error}.") from None
    level = [data]
    for _ in range(MAX_NESTING + 1):
        containers = [each for each in level if isinstance(each, list | dict)]
        level = [
            x for each in containers for x in (each.values() if isinstance(each, dict) else each)
        ]
    if containers:
        raise too_deep
    return data


def _has_too_many_values(text: str) -> bool:
    """Count the brackets, commas and colons outside strings: one precedes each key or value."""
    if sum(map(text.count, "[{,:")) <= MAX_VALUES:
        return False
    bare, strings = _STRING.subn("", text, count=MAX_VALUES + 1)
    return max(strings, sum(map(bare.count, "[{,:"))) > MAX_VALUES


def converted(data: Any, to: type[T], where: object) -> T:
    """Convert `data` to the type `to`, or raise an error that names the file and the bad key."""
    try:
        return msgspec.convert(data, to)
    except msgspec.ValidationError as error:
        stray = re.match(r"Object contains unknown field `(.*?)`(?: - at `\$\.(.*)`)?", str(error))
        cause = unknown("key", stray[1], _keys(to)) if stray else f"{error}."
        if stray and stray[1] in _keys(to):
            place = f"under {stray[2]}" if stray[2] else "at the top"
            cause = f"the key {stray[1]!r} does not belong {place}. Move it under its own heading."
        raise CannotJudge(f"in {where}, {cause}") from None


def _keys(of: Any) -> list[str]:
    schemas = msgspec.json.schema_components([of])[1].values()
    return list({key: None for schema in schemas for key in schema.get("properties", ())})


def write_atomically(path: Path, text: str) -> None:
    # A device or a pipe cannot be replaced by a rename.
    if path.exists() and not path.is_file():
        path.write_text(text, encoding="utf-8")
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}-{threading.get_ident()}.partial")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
