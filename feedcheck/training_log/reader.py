"""Reading a log back, a row at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from feedcheck.core import CannotJudge
from feedcheck.training_log.writer import FORMAT, SUFFIX

MAX_LINE_BYTES = 16 << 20
_Whole = Annotated[int, Meta(gt=-(2**62), lt=2**62)]


class Header(Struct):
    """The first line of a file."""

    format: int
    rank: Annotated[int, Meta(ge=0, lt=2**31)]
    # 0 if the job was not told.
    world_size: int
    # In seconds since 1970, like each row's time.
    started: float
    host: str = ""
    program: str = ""
    versions: dict[str, str] = {}


class LoggedRow(Struct, gc=False):
    """One call of `feedcheck.log`."""

    step: _Whole
    ids: list[int | str]
    time: float = 0.0
    epoch: _Whole | None = None
    state: Any = None
    # While a job is checked: the sizes of the files that it has written since the last row.
    saved: list[int] = []


class _Versioned(Struct):
    format: int


class _GaveUp(Struct):
    error: str


_decode_row = msgspec.json.Decoder(LoggedRow).decode


@dataclass(frozen=True)
class LogFile:
    """What one rank logged in one life."""

    path: Path
    header: Header

    def rows(self, name: str = "") -> Iterator[tuple[int, bytes, LoggedRow]]:
        """Each with its line's number and text. `name` is what an error calls the file."""
        last = None
        for number, line in _lines(self.path):
            if number == 1 or not line.strip():
                continue
            try:
                row = _decode_row(line)
            except (ValueError, RecursionError) as error:
                raise _damaged(name or f"{self.path}, line {number}", line, error) from None
            if last is not None and row.step < last:
                raise CannotJudge(
                    f"{name or f'{self.path}, line {number}'}: the step falls from {last} to "
                    f"{row.step}. Log the global step, which does not start over with each epoch."
                )
            last = row.step
            yield number, line, row


def log_files(folder: Path) -> list[LogFile]:
    """Those in the folder and below it, oldest first. One that ends in its header is left out."""
    found = []
    for path in folder.rglob(f"[!.]*{SUFFIX}"):
        for _, line in _lines(path):
            found.append(LogFile(path, _header(path, line)))
            break
    return sorted(found, key=lambda file: (file.header.started, file.path))


def _header(path: Path, line: bytes) -> Header:
    try:
        if (version := msgspec.json.decode(line, type=_Versioned).format) > FORMAT:
            raise CannotJudge(
                f"{path} has format {version}, and this feedcheck reads {FORMAT}. Upgrade it."
            )
        return msgspec.json.decode(line, type=Header)
    except (ValueError, RecursionError) as error:
        raise _damaged(f"{path}, line 1", line, error) from None


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Without a last one that was cut short, as a job that dies leaves it."""
    try:
        with open(path, "rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
                if len(line) == MAX_LINE_BYTES:
                    raise CannotJudge(
                        f"{path}, line {number}, is longer than the limit of {MAX_LINE_BYTES:,} "
                        "bytes. Log the ids of records, not their content."
                    )
                if line.endswith(b"\n") or _is_json(line):
                    yield number, line.removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise CannotJudge(f"cannot read {path}: {error.strerror}.") from None


def _is_json(line: bytes) -> bool:
    try:
        msgspec.json.decode(line)
    except (ValueError, RecursionError):
        return False
    return True


def _damaged(place: str, line: bytes, error: Exception) -> CannotJudge:
    try:
        cause = msgspec.json.decode(line, type=_GaveUp).error
    except (ValueError, RecursionError):
        return CannotJudge(f"{place}, is damaged: {error}. Copy the file again, or mend the line.")
    return CannotJudge(f"{place}: feedcheck.log had to stop writing: {cause}")
