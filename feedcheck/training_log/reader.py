"""Reads a training log, one line at a time. The same code reads formats 1 and 2."""

import contextlib
import functools
import gzip
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from feedcheck.core import CannotJudge
from feedcheck.training_log.writer import FORMAT, STOPPED, SUFFIX

MAX_LINE_BYTES = 16 << 20
_Whole = Annotated[int, Meta(gt=-(2**62), lt=2**62)]
_Id = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
# In msgspec 0.19 and 0.20, DecodeError is not a ValueError.
_BAD_JSON = (msgspec.DecodeError, ValueError, RecursionError)


class Header(Struct):
    """The first line of a file."""

    format: int
    rank: Annotated[int, Meta(ge=0, lt=2**20)]
    # This is 0 if the job did not know its world size.
    world_size: Annotated[int, Meta(ge=0, le=2**20)]
    # Times are in seconds since 1970, here and in each row.
    started: float
    host: str = ""
    program: str = ""
    versions: dict[str, str] = {}
    # This is true if `record` numbered the steps itself, from 0 in each process.
    watched: bool = False
    # This is the size of the dataset, if `record` saw a loader with a length.
    records: int = 0


class LoggedRow(Struct, gc=False):
    """One call of `feedcheck.log` or `log_tokens`, or one batch that `record` saw."""

    step: _Whole
    ids: list[_Id | str]
    time: float = 0.0
    epoch: _Whole | None = None
    source: str | list[str] | None = None
    # If `every` is not 0, the ids are hashes of token rows. See `tokens.Hashed`.
    windows: list[_Id] = []
    every: _Whole = 0


class Weights(Struct):
    """A fingerprint of the model's weights after step `after`, or at the start if that is None."""

    weights: str
    after: _Whole | None = None
    # This is true if the job was saving a checkpoint.
    save: bool = False


class GaveUp(Struct):
    """The last line of a log file when logging stopped because of an error."""

    error: str


class _Versioned(Struct):
    format: int


_decode_row = msgspec.json.Decoder(LoggedRow).decode


@dataclass(frozen=True)
class LogFile:
    """The log file of one rank in one attempt."""

    path: Path
    header: Header

    def entries(self) -> Iterator[LoggedRow | Weights | GaveUp]:
        last = None
        for number, line in _lines(self.path):
            if number == 1 or line.isspace():
                continue
            try:
                row = _decode_row(line)
            except _BAD_JSON as error:
                yield _other_entry(f"{self.path}, line {number}", line, error)
                continue
            if last is not None and row.step < last:
                raise CannotJudge(
                    f"{self.path}, line {number}: the step falls from {last} to {row.step}. "
                    "Log the global step, which does not start over with each epoch."
                )
            last = row.step
            yield row


def log_paths(folder: Path) -> list[Path]:
    """Return the log files in this folder and its subfolders, plain or gzipped."""
    found = []
    for path in sorted(folder.rglob(f"[!.]*{SUFFIX}*")):
        if path.name.endswith((SUFFIX, f"{SUFFIX}.gz")):
            found.append(path)
        elif path.suffix in (".zst", ".xz", ".bz2", ".zip", ".lz4"):
            raise CannotJudge(f"{path} cannot be read. Unpack it, or compress it with gzip.")
    return found


def open_log(path: Path) -> LogFile | None:
    """Read a log file's header. Return None if the file has no complete header."""
    for _, line in _lines(path):
        return LogFile(path, _header(path, line))
    return None


def was_stopped(path: Path) -> bool:
    """Return whether the file's name says that logging stopped while training went on."""
    return STOPPED + SUFFIX in path.name


def _header(path: Path, line: bytes) -> Header:
    try:
        if not 1 <= (version := msgspec.json.decode(line, type=_Versioned).format) <= FORMAT:
            raise CannotJudge(
                f"{path} has format {version}, and this feedcheck reads up to {FORMAT}. Upgrade it."
            )
        return msgspec.json.decode(line, type=Header)
    except _BAD_JSON as error:
        raise _damaged(f"{path}, line 1", error) from None


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yield a file's numbered lines, except a last line that a killed job left incomplete."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else open(path, "rb") as file:
            lines = iter(functools.partial(file.readline, MAX_LINE_BYTES), b"")
            for number, line in enumerate(lines, 1):
                if len(line) == MAX_LINE_BYTES:
                    raise CannotJudge(
                        f"{path}, line {number}, is longer than the limit of {MAX_LINE_BYTES:,} "
                        "bytes. Log the ids of records, not their content."
                    )
                if not line.endswith(b"\n") and not _is_json(line):
                    return  # What a running job appends next would be the rest of this line.
                yield number, line.removeprefix(b"\xef\xbb\xbf")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise _damaged(str(path), error) from None
    except OSError as error:
        raise CannotJudge(f"cannot read {path}: {error.strerror}.") from None


def _is_json(line: bytes) -> bool:
    try:
        msgspec.json.decode(line)
    except _BAD_JSON:
        return False
    return True


def _other_entry(place: str, line: bytes, error: Exception) -> Weights | GaveUp:
    with contextlib.suppress(*_BAD_JSON):
        return msgspec.json.decode(line, type=Weights)
    with contextlib.suppress(*_BAD_JSON):
        return msgspec.json.decode(line, type=GaveUp)
    raise _damaged(place, error)


def _damaged(place: str, error: Exception) -> CannotJudge:
    return CannotJudge(f"{place}, is damaged: {error}. Copy the file again, or repair it.")
