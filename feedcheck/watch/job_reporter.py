"""Runs inside a job under `certify job`, and tells feedcheck of each batch, update and save.

Each message is JSON, on a connection of its own to a Unix socket. The job then stands still until
the check hangs up, so the check can copy the folder or kill the job at exactly that point.
"""

import atexit
import contextlib
import errno
import faulthandler
import functools
import json
import os
import shutil
import socket
import sys
import threading
from collections.abc import Iterator
from typing import Any

from feedcheck import watch
from feedcheck.training_log import writer
from feedcheck.training_log.ranks import rank_and_size
from feedcheck.watch.fingerprints import Precision
from feedcheck.watch.hooks import InjectedError, guarded
from feedcheck.watch.imports import NewImports, own_source_files
from feedcheck.watch.listener import Batch, Epoch, Listener, Model
from feedcheck.watch.row_names import Namer, sliced_names

FOLDER_VARIABLE, SCRATCH_VARIABLE = "FEEDCHECK_FOLDER", "FEEDCHECK_SCRATCH"
STACKS = "stacks"
_LONGEST_ADDRESS = 100
# feedcheck may answer a message by asking the job to raise, or to confirm that it is still alive.
RAISE, REPORT = b"!", b"?"
PRECISIONS: tuple[Precision, ...] = ("", "bfloat16", "float16")
# For each of Python's audit events, this lists which arguments are paths that the event changes.
_CHANGES = {
    "open": [0],
    "os.rename": [0, 1],
    "os.remove": [0],
    "os.rmdir": [0],
    "os.mkdir": [0],
    "os.symlink": [1],
    "os.link": [1],
    "sqlite3.connect": [0],
}


@contextlib.contextmanager
def socket_in(folder: str) -> Iterator[str]:
    """Give the path of feedcheck's socket, by way of /proc if it is too long for a socket."""
    address = os.path.join(folder, "socket")
    if len(os.fsencode(address)) <= _LONGEST_ADDRESS:
        yield address
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/socket"
    finally:
        os.close(descriptor)


class JobReporter(Listener):
    follows_transforms = follows_slices = asks_stream_lengths = True

    def __init__(self, is_new_interpreter: bool) -> None:
        self._folder = os.environ[FOLDER_VARIABLE]
        self._scratch = os.environ[SCRATCH_VARIABLE]
        self._namer = Namer()
        self._models: dict[int, Model] = {}
        self._has_written_outside = False
        # After an update, the weights are reported again at the next "batch" and the next "save".
        # This set holds the occasions whose report has not been sent yet.
        self._weights_due: set[str] = set()
        # These are the ids of the process and the thread that train, once a batch has shown them.
        self._trainer = (0, 0)
        self._is_new_interpreter = is_new_interpreter
        self._imports = NewImports()

    def send(self, kind: str, **fields: Any) -> None:
        rank, size = rank_and_size()
        message = {"kind": kind, "pid": os.getpid(), "rank": rank, "world_size": size, **fields}
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(None)
            try:
                with socket_in(self._scratch) as address:
                    connection.connect(address)
                connection.sendall(json.dumps(message).encode() + b"\n")
                answer = connection.recv(len(RAISE))
            except (ConnectionError, FileNotFoundError):  # feedcheck is about to end the job.
                return
        if answer == RAISE:
            raise InjectedError("feedcheck stops the job here, to see what its handlers save")
        if answer == REPORT:
            self.send("went on")

    @guarded
    def logged(self, row: dict[str, Any]) -> None:
        if "error" in row:
            self.send("refused", cause=row["error"])
        else:
            self._send_row(
                "log", {k: row[k] for k in ("step", "ids", "epoch", "state") if k in row}
            )

    def batch(self, batch: Batch) -> None:
        names = self._namer.names(batch)
        row: dict[str, Any] = {"step": 0, "contents": [each.content for each in names]}
        row |= {"ids": row["contents"], "previews": [each.preview for each in names]}
        if names and all(each.in_dataset is not None for each in names):
            row["ids"] = [each.in_dataset for each in names]
            row["sampled"] = [each.sampled for each in names]
        row["sliced"] = [(each.content, each.preview) for each in sliced_names(batch)]
        epochs = {fetch.epoch for fetch in batch.fetches}
        row["is_fetched"] = bool(epochs)
        if len(epochs) == 1:
            self._send_row("batch", row, epoch=vars(epochs.pop()), fetch=batch.fetches[-1].serial)
        else:
            self._send_row("batch", row)

    def _send_row(self, kind: str, row: dict[str, Any], **more: Any) -> None:
        self._trainer = os.getpid(), threading.get_ident()
        self.send_imports()
        self._send_weights("batch")
        self.send(kind, row=row, **more)

    def discarded(self) -> None:
        self._namer.forget()
        self.send("discarded")

    def before_update(self, model: Model) -> None:
        start = _fingerprints(model) if model.is_untouched else None
        self.send("stepping", optimizer=model.number, rates=model.learning_rates(), start=start)

    def after_update(self, model: Model) -> None:
        self._models[model.number], self._weights_due = model, {"batch", "save"}
        self.send("stepped", end=_fingerprints(model))

    def _send_weights(self, occasion: str) -> None:
        """Report the weights again, since a job may clip or normalise them after an update.

        The report at the next batch replaces the one at a save, because a job may swap in other
        weights while it saves.
        """
        if occasion in self._weights_due:
            self._weights_due -= {occasion, "save"}
            weights = {}
            for number, model in self._models.items():
                with contextlib.suppress(ReferenceError):  # The job has dropped that optimizer.
                    weights[number] = model.weights()
            self.send("weights", weights=weights)

    def exhausted(self, epoch: Epoch) -> None:
        self.send("exhausted", epoch=vars(epoch))

    def compiling(self) -> None:
        self.send("compiling")

    def rate_follows_loss(self) -> None:
        self.send("plateau")

    def failed(self, cause: str) -> None:
        self.send("failed", cause=cause)

    def send_imports(self) -> None:
        """Report the job's libraries, so that feedcheck can import them once and then fork."""
        if self._is_new_interpreter and self._imports.has_news():
            news = self._imports.news()
            self.send("imports", **news, versions=writer.versions(), sources=own_source_files())

    def on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _CHANGES and self._report_file_event(event, arguments):
            # On a cluster TMPDIR is not on the checkpoints' filesystem, so `shutil.move` copies.
            is_from_temporary = event == "os.rename" and _is_within(arguments[0], self._scratch)
            if is_from_temporary and sys._getframe(1).f_code is shutil.move.__code__:
                raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    @guarded
    def _report_file_event(self, event: str, arguments: tuple[Any, ...]) -> bool:
        """Report a file operation, and return whether it is about to change the job's folder."""
        given = (arguments[place] for place in _CHANGES[event])
        paths = [os.fsdecode(each) for each in given if isinstance(each, str | bytes | os.PathLike)]
        paths = [*map(os.path.abspath, paths)]
        inside = [each for each in paths if _is_within(each, self._folder)]
        # rmtree names files by their folder's descriptor, so their paths are not known.
        is_relative = event in ("os.remove", "os.rmdir") and arguments[1] not in (None, -1)
        flags = arguments[2] if event == "open" else os.O_RDWR
        if not flags & (os.O_WRONLY | os.O_RDWR):
            if inside and self._trainer == (0, 0):
                self.send("read", path=os.path.relpath(inside[0], self._folder))
        elif inside or is_relative:
            self._send_operation(event, inside, flags)
            return True
        elif event == "open" and paths and not self._has_written_outside:
            harmless = (self._scratch, "/dev/", "/proc/", os.environ.get("TORCHINDUCTOR_CACHE_DIR"))
            if not (paths[0].startswith((*filter(None, harmless),)) or "__pycache__" in paths[0]):
                self._has_written_outside = True
                self.send("outside")
        return False

    def _send_operation(self, event: str, inside: list[str], flags: int) -> None:
        is_trainer = self._trainer == (os.getpid(), threading.get_ident())
        if is_trainer:
            self._send_weights("save")
        opening = ""
        if event in ("open", "sqlite3.connect"):
            opening = "rewrite" if flags & (os.O_TRUNC | os.O_EXCL) else "update"
            opening = "append" if flags & os.O_APPEND else opening
        path = os.path.relpath(inside[-1], self._folder) if inside else ""
        self.send("operation", path=path, opening=opening, is_trainer=is_trainer)

    def watch_new_folders(self) -> None:
        """Report each new folder, so that feedcheck watches it before C code writes into it."""
        make = os.mkdir

        @functools.wraps(make)
        def mkdir(path: Any, *arguments: Any, **named: Any) -> None:
            make(path, *arguments, **named)
            if _is_within(path, self._folder):
                self.send("look")

        os.mkdir = mkdir


def _is_within(path: Any, folder: str) -> bool:
    return (os.path.abspath(os.fsdecode(path)) + os.sep).startswith(folder + os.sep)


def _fingerprints(model: Model) -> dict[str, list[str]]:
    return {
        "weights": [model.weights(each) for each in PRECISIONS],
        "state": [model.state(each) for each in PRECISIONS],
    }


def start(is_new_interpreter: bool = True) -> None:
    reporter = JobReporter(is_new_interpreter)
    stacks = os.path.join(os.environ[SCRATCH_VARIABLE], STACKS)
    faulthandler.register(
        watch.STACK_SIGNAL, os.open(stacks, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    )
    writer.divert(reporter.logged)
    reporter.watch_new_folders()
    sys.addaudithook(reporter.on_audit_event)
    atexit.register(reporter.send_imports)
    watch.start(reporter)
    reporter.send("started")
