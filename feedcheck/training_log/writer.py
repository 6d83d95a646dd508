"""Writes the log from inside a training job. This module imports only the standard library."""

import contextlib
import json
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from feedcheck.training_log.own_errors import is_own
from feedcheck.training_log.ranks import rank_and_size
from feedcheck.training_log.rows import Row, row_of

FORMAT = 2
SUFFIX = ".feedcheck.jsonl"
# This is added to a file's name, before the suffix, if logging stops early.
STOPPED = ".stopped"
LOG_VARIABLE = "FEEDCHECK_LOG"
_SYNC_SECONDS = 5.0
# This maps a module to the package whose version the log's header records.
_PACKAGES = {name: name for name in ("torch", "lightning", "transformers", "accelerate", "keras")}
_PACKAGES["pytorch_lightning"] = "pytorch-lightning"
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Writer:
    """Writes this process's log file. After an error, logging stops and the file is marked."""

    def __init__(self, folder: str) -> None:
        self.folder, self.process = folder, os.getpid()
        self.is_off = False
        # This is the last step that the job logged with its own call of `feedcheck.log`.
        self.last_step: int | None = None
        # These hold the header fields that `record` adds, and the fingerprints of the starting
        # weights.
        self._watched: Row = {}
        self._first_weights: list[Row] = []
        # The lock is reentrant because a signal handler may log or save.
        self._lock = threading.RLock()
        self._file: int | None = None
        self._path, self._size = "", 0
        self._is_sync_due = self._has_warned_of_sources = False

    def log(self, make_row: Callable[[], Row]) -> None:
        if self.is_off:
            return
        with self.guarded():
            self._drop_watched_rows()
            self._open()
            row: Row = make_row() | {"time": _now()}
            self.last_step = row["step"]
            self._check_sources(row)
            self.append(row)

    def add_watched(self, row: Row, records: int) -> None:
        """Write a row that `record` saw, unless the job logs its own."""
        if not self.is_off and self.last_step is None:
            with self.guarded():
                self._watched = {"watched": True, "records": records}
                self.append(row | {"time": _now()})

    def add_weights(self, fingerprint: str, after: int | None, *, is_save: bool) -> None:
        """Log a fingerprint of the weights after step `after`, or at the start if that is None."""
        if self.is_off:
            return
        line = {"weights": fingerprint, "after": after, "save": is_save}
        with self.guarded():
            if after is None:
                self._first_weights.append(line)
            if self._file is not None:
                self.append(line)

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Stop logging if the block has an error. The job's own exceptions pass through."""
        try:
            yield
        except Exception as error:
            if not is_own(error):
                raise
            self.give_up(f"{type(error).__name__}: {error}")

    def append(self, line: Row) -> None:
        data = (_encode(line) + "\n").encode()
        with self._lock:
            file, rest = self._open(), data
            while rest:
                rest = rest[os.write(file, rest) :]
            self._size += len(data)
            if not self._is_sync_due:
                self._is_sync_due = True
                timer = threading.Timer(_SYNC_SECONDS, self.sync)
                timer.daemon = True
                with _ignoring_own_errors():  # No thread can start once Python is exiting.
                    timer.start()

    def sync(self) -> None:
        """Flush the log file to disk, so that it survives the loss of this node."""
        self._is_sync_due = False
        if self._file is not None:
            with _ignoring_own_errors():  # Some mounted buckets have no fsync.
                os.fsync(self._file)

    def _open(self) -> int:
        with self._lock:
            if self._file is None:
                rank, size = rank_and_size()
                os.makedirs(self.folder, exist_ok=True)
                name = f"{time.time_ns()}-rank{rank}-{self.process}"
                self._path = os.path.join(os.path.abspath(self.folder), name)
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND
                self._file = os.open(self._path + SUFFIX, flags, 0o666)
                for line in (_header(rank, size) | self._watched, *self._first_weights):
                    self.append(line)
            return self._file

    def _drop_watched_rows(self) -> None:
        """Delete the rows that `record` wrote, because the job has begun to log its own."""
        with self._lock:
            if self._watched and self._file is not None:
                os.close(self._file)
                os.remove(self._path + SUFFIX)
                self._file, self._size, self._watched = None, 0, {}

    def _check_sources(self, row: Row) -> None:
        """Drop a row's source labels, and warn once, if their number differs from that of ids."""
        labels = row.get("source")
        if isinstance(labels, list) and len(labels) != len(row["ids"]):
            del row["source"]
            if not self._has_warned_of_sources:
                self._has_warned_of_sources = True
                _warn(
                    f"feedcheck got {len(labels)} sources for {len(row['ids'])} rows, and will not "
                    "log these sources. Pass one label for the batch, or one for each row."
                )

    def give_up(self, cause: str) -> None:
        """Stop logging permanently, because a log with a hole would look like lost data."""
        with self._lock:
            if self.is_off:
                return
            self.is_off = True
            with _ignoring_own_errors():
                self._open()
            if self._file is not None:
                # A full disk has no room for another line, but a file can still be renamed.
                with _ignoring_own_errors():
                    os.rename(self._path + SUFFIX, self._path + STOPPED + SUFFIX)
                with _ignoring_own_errors():
                    os.ftruncate(self._file, self._size)
                    self.append({"error": cause})
        message = f"feedcheck cannot write its log to {self.folder}, and is now off: {cause}"
        _warn(message)


_writers: dict[tuple[str, int], Writer] = {}
_diversions: list[Callable[[Row], None]] = []


def divert(callback: Callable[[Row], None]) -> None:
    """Make `log` and `log_tokens` call `callback(row)` instead of writing to a file.

    The row comes from `rows.row_of`, or is `{"error": cause}` if the arguments were bad. An
    exception from the callback reaches the job.
    """
    _diversions[:] = [callback]


def writer_for(folder: str) -> Writer:
    """Return this process's writer. Threads share a writer, and a forked process gets its own."""
    key = folder, os.getpid()
    return _writers.get(key) or _writers.setdefault(key, Writer(folder))


def write(tokens: bool, data: Any, step: Any, epoch: Any, state: Any, source: Any) -> None:
    if not _diversions and not os.environ.get(LOG_VARIABLE):
        return
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    if getattr(compiler, "is_dynamo_compiling", bool)():
        from feedcheck.training_log import compiled

        compiled.defer(tokens, [data, step, epoch, state, source])
    else:
        write_now(tokens, data, step, epoch, state, source)


def write_now(tokens: bool, data: Any, step: Any, epoch: Any, state: Any, source: Any) -> None:
    def make_row() -> Row:
        return row_of(data, step, epoch, state, source, tokens=tokens)

    if not _diversions:
        writer_for(os.environ[LOG_VARIABLE]).log(make_row)
        return
    try:
        row = make_row()
    except Exception as error:
        if not is_own(error):
            raise
        row = {"error": f"{type(error).__name__}: {error}"}
    _diversions[0](row)


def _now() -> float:
    return int(time.time() * 1000) / 1000


def versions() -> dict[str, str]:
    """Return the versions of the training frameworks that the job has imported."""
    found = {p: getattr(sys.modules.get(m), "__version__", "") for m, p in _PACKAGES.items()}
    return {name: str(version) for name, version in found.items() if version}


def _header(rank: int, size: int) -> Row:
    return {
        "format": FORMAT,
        "rank": rank,
        "world_size": size,
        "host": os.uname().nodename,
        "started": time.time(),
        "program": os.path.basename("".join(sys.argv[:1])),
        "versions": versions(),
    }


@contextlib.contextmanager
def _ignoring_own_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_own(error):
            raise


def _warn(message: str) -> None:
    """Warn without ever raising, even if warnings are errors or stderr is on a full disk."""
    with _ignoring_own_errors():
        try:
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        except RuntimeWarning:
            print(message, file=sys.stderr)
