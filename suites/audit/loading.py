"""Validates each line of a log, and loads its ids, token windows and sources into tables.

| table | one row for each |
|---|---|
| `logged_ids` | id: `file`, `step`, `epoch`, `id`. Padding, and a call with no ids, give NULL |
| `logged_windows` | window of tokens: `file`, `step`, `epoch`, `id` |
| `logged_sources` | label of a call: `file`, `step`, `source`, `size` |
"""

import contextlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import msgspec

from feedcheck.core import CannotJudge
from feedcheck.suites.audit.database import NEEDS_ROOM, Database, json_lines
from feedcheck.training_log import reader
from feedcheck.training_log.reader import GaveUp, Header, LogFile, LoggedRow, Weights
from feedcheck.training_log.writer import LOG_VARIABLE

# DuckDB parses 2,048 lines at once, so long lists are split to bound its memory.
_IDS_IN_A_LINE = 512
# Ids from here to -1 are padding, unless the log has lower ids, as it does with signed hashes.
_LOWEST_PADDING = -1024
_ROWS_BETWEEN_REPORTS = 4096
_encode = msgspec.json.Encoder().encode


@dataclass(eq=False)
class File:
    """A summary of one rank's log file for one attempt, without the ids."""

    number: int
    path: Path
    header: Header
    # This is the file's size when it was read.
    bytes: int
    rows: int = 0
    first_step: int = 0
    last_step: int = 0
    last_time: float = 0.0
    weights: list[Weights] = field(default_factory=list)
    # If logging stopped while training went on, this says why.
    stopped: str = ""


@dataclass
class Log:
    files: list[File] = field(default_factory=list)
    # Logging stopped in these files before the first row. Each maps to the cause.
    unwritten: dict[Path, str] = field(default_factory=dict)
    # This counts how often the step counter grew by each amount.
    strides: Counter[int] = field(default_factory=Counter)
    # Each kind of row is its value of `every` and whether it has an epoch. Empty rows do not count.
    kinds: set[tuple[int, bool]] = field(default_factory=set)
    has_text_ids: bool = False

    @property
    def has_tokens(self) -> bool:
        """Return whether the ids are hashes of token rows, which a correct run may repeat."""
        return any(every for every, _ in self.kinds)

    @property
    def has_epochs(self) -> bool:
        return any(has_epoch for _, has_epoch in self.kinds)

    @property
    def stride(self) -> int:
        """Return the step counter's usual increment, or its largest if it has no usual one."""
        for stride, times in self.strides.most_common(1):
            return stride if 2 * times > self.strides.total() else max(self.strides)
        return 1


def load(db: Database, folder: Path) -> Log:
    if not folder.is_dir():
        raise CannotJudge(f"{folder} is not a folder. Give the folder that the job logged to.")
    log, paths = Log(), reader.log_paths(folder)
    try:
        with contextlib.ExitStack() as stack:
            names = ("ids", "windows", "sources")
            staged = [stack.enter_context(open(db.folder / name, "wb")) for name in names]
            for number, path in enumerate(paths):
                _read(db, log, path, number, len(paths), staged)
    except OSError as error:
        raise CannotJudge(f"cannot write to {db.folder}: {error.strerror}. {NEEDS_ROOM}") from None
    log.files = _without_copies(log.files)
    _require_usable(log, folder)
    db.doing("loading the ids")
    _make_tables(db, log)
    return log


def _read(
    db: Database, log: Log, path: Path, number: int, total: int, staged: Sequence[IO[bytes]]
) -> None:
    stopped = "it could not be written" if reader.was_stopped(path) else ""
    source: LogFile | None = reader.open_log(path)
    if source is None:
        if stopped:
            log.unwritten[path] = stopped
        return
    file = File(number, path, source.header, path.stat().st_size, stopped=stopped)
    for entry in source.entries():
        if isinstance(entry, LoggedRow):
            if not file.rows % _ROWS_BETWEEN_REPORTS:
                db.doing(f"reading file {number + 1:,} of {total:,}, at step {entry.step:,}")
            _note(log, file, entry)
            _stage(log, number, entry, *staged)
        elif isinstance(entry, GaveUp):
            file.stopped = entry.error
        else:
            file.weights.append(entry)
    if file.rows:
        log.files.append(file)
    elif file.stopped:
        log.unwritten[path] = file.stopped


def _note(log: Log, file: File, row: LoggedRow) -> None:
    if not file.rows:
        file.first_step = row.step
    elif row.step != file.last_step:
        log.strides[row.step - file.last_step] += 1
    file.rows += 1
    file.last_step, file.last_time = row.step, row.time or file.header.started
    if row.ids:
        log.kinds.add((row.every, row.epoch is not None))


def _stage(
    log: Log, file: int, row: LoggedRow, ids: IO[bytes], windows: IO[bytes], sources: IO[bytes]
) -> None:
    line = b'{"file":%d,"step":%d,"epoch":%d,"ids":%%b}\n' % (file, row.step, row.epoch or 0)
    if not row.ids:
        ids.write(line % b"[null]")
    for start in range(0, len(row.ids), _IDS_IN_A_LINE):
        text = _encode(row.ids[start : start + _IDS_IN_A_LINE])
        if b'"' in text:
            log.has_text_ids = True
        ids.write(line % text)
    for start in range(0, len(row.windows), _IDS_IN_A_LINE):
        windows.write(line % _encode(row.windows[start : start + _IDS_IN_A_LINE]))
    if row.source is not None and row.ids:
        sizes = {row.source: len(row.ids)} if isinstance(row.source, str) else Counter(row.source)
        for source, size in sizes.items():
            record = {"file": file, "step": row.step, "source": source, "size": size}
            sources.write(_encode(record) + b"\n")


def _without_copies(files: list[File]) -> list[File]:
    """Drop backup copies, which have the same header as their original. Keep the longest."""
    longest: dict[tuple[bytes, int], File] = {}
    for file in sorted(files, key=lambda file: (file.rows, file.stopped)):
        longest[_encode(file.header), file.first_step] = file
    return sorted(longest.values(), key=lambda file: (file.header.started, file.number))


def _require_usable(log: Log, folder: Path) -> None:
    if not log.files and log.unwritten:
        path, cause = next(iter(log.unwritten.items()))
        raise CannotJudge(f"{path} has no rows, because logging stopped: {cause}")
    if not log.files:
        raise CannotJudge(
            f"{folder} has no log. Start the job with `feedcheck record {folder} -- COMMAND`, or "
            f"call feedcheck.log in the training step and set {LOG_VARIABLE}={folder}."
        )
    if len({has_epoch for _, has_epoch in log.kinds}) > 1:
        raise CannotJudge("only some rows have an epoch. Pass it to every call of feedcheck.log.")
    if len({bool(every) for every, _ in log.kinds}) > 1:
        raise CannotJudge(
            "the job calls both feedcheck.log and feedcheck.log_tokens. Use only one of them."
        )


def _make_tables(db: Database, log: Log) -> None:
    place = {"file": "INTEGER", "step": "BIGINT"}
    for name, kind in (("ids", "VARCHAR" if log.has_text_ids else "BIGINT"), ("windows", "BIGINT")):
        lines = json_lines(db.folder / name, place | {"epoch": "BIGINT", "ids": f"{kind}[]"})
        db.run(
            f"CREATE TABLE logged_{name} AS SELECT file, step, epoch, unnest(ids) id FROM {lines}"
        )
        (db.folder / name).unlink()
    lines = json_lines(db.folder / "sources", place | {"source": "VARCHAR", "size": "BIGINT"})
    db.run(f"CREATE TABLE logged_sources AS FROM {lines}")
    number = "TRY_CAST(id AS BIGINT)" if log.has_text_ids else "id"
    lowest = db.value(f"SELECT min({number}) FROM logged_ids WHERE {number} < 0")
    if lowest is not None and lowest >= _LOWEST_PADDING:
        db.run(f"UPDATE logged_ids SET id = NULL WHERE {number} < 0")
