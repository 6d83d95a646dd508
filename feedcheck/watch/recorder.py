"""Runs inside a job under `feedcheck record`, and writes its batches and saves to the log.

This runs in production, so it never stops the job, and makes it wait for a GPU only at its start
and at its saves.
"""

import atexit
import collections
import os
import threading
import time
from collections.abc import Callable

from feedcheck import watch
from feedcheck.training_log import writer
from feedcheck.watch import saves
from feedcheck.watch.batch_rows import BatchRows, PendingRow
from feedcheck.watch.fingerprints import fingerprint, rounded
from feedcheck.watch.hooks import guarded
from feedcheck.watch.listener import Batch, Listener, Model

CHECKPOINTS_VARIABLE = "FEEDCHECK_CHECKPOINTS"
# Handling events that may not be real saves can take this share of the job's running time, plus
# this many seconds.
_SPARE_PART, _SPARE_SECONDS = 0.002, 0.5


class RunLogger(Listener):
    follows_transforms = True
    follows_past_backward = False

    def __init__(self, folder: str, checkpoints: str) -> None:
        self._folder = folder
        self._checkpoints = saves.Folder(checkpoints) if checkpoints else None
        self._rows = BatchRows()
        self._waiting: collections.deque[tuple[int, PendingRow]] = collections.deque()
        self._models: dict[int, Model] = {}
        # These are the ids of the process and the thread that train.
        self._trainer = (0, 0)
        self._updates, self._has_batch = 0, False
        # These are the step of the last update, and the last step whose weights were logged.
        self._done: int | None = None
        self._noted: tuple[int, bool] | None = None
        self._began, self._spent = time.monotonic(), 0.0

    @property
    def _writer(self) -> writer.Writer:
        """Return the log's writer. It is shared with the job's own calls of `feedcheck.log`."""
        return writer.writer_for(os.environ.get(writer.LOG_VARIABLE) or self._folder)

    def batch(self, batch: Batch) -> None:
        self._has_batch = True
        has_own_log = self._writer.last_step is not None
        if not has_own_log:
            self._waiting.append((self._updates, self._rows.pending(batch)))
            self._write_rows(wait=False)
        # Tracing a batch through torch's operations costs time, and only dataset indices need it.
        self.follows_transforms = not has_own_log and self._rows.kind == "indices"

    def before_update(self, model: Model) -> None:
        self._trainer = os.getpid(), threading.get_ident()
        self._models[model.number] = model
        if model.is_untouched and (model.number or self._done is None):
            self._write_rows(wait=True)
            self._writer.add_weights(model.weights(), None, is_save=False)
        if self._checkpoints:
            self._if_time_allows(self._look_at_checkpoints)

    def after_update(self, model: Model) -> None:
        """Count one training step, even if several optimizers step or this rank saw no batch."""
        if not self._has_batch and model.number:
            return
        own_step = self._writer.last_step
        if not self._has_batch and own_step is None:
            self._waiting.append((self._updates, PendingRow()))
        self._write_rows(wait=False)
        self._done = self._updates if own_step is None else own_step
        self._updates, self._has_batch = self._updates + 1, False

    def failed(self, cause: str) -> None:
        """Log that the watcher has stopped. A job that calls `feedcheck.log` keeps its rows."""
        if self._writer.last_step is None:
            self._writer.give_up(cause.strip().splitlines()[-1])

    def saving(self) -> None:
        """Log the weights and flush, so that the log reaches the disk before the checkpoint."""
        if self._trainer[0] == os.getpid():
            self._note_weights(is_save=True)
            self._writer.sync()

    def may_be_saving(self) -> None:
        """Treat a call of `state_dict()` as a save, unless the job makes very many."""
        if self._trainer[0] == os.getpid() and not self._is_noted(is_save=False):
            self._if_time_allows(self._note_and_sync)

    def ending(self) -> None:
        if self._checkpoints:
            self.saving()
        self._write_rows(wait=True)
        self._writer.sync()

    def _note_and_sync(self) -> None:
        self._note_weights(is_save=False)
        self._writer.sync()

    def _look_at_checkpoints(self) -> None:
        """Notice a save that C code or another process made, by a change in the folder."""
        if self._checkpoints and self._checkpoints.has_changed():
            self._note_and_sync()

    def _is_noted(self, *, is_save: bool) -> bool:
        return self._noted in ((self._updates, True), (self._updates, is_save))

    def _note_weights(self, *, is_save: bool) -> None:
        """Log a digest of the weights, unless a background thread is saving an older copy."""
        is_trainer = self._trainer == (os.getpid(), threading.get_ident())
        if not is_trainer or self._done is None or self._is_noted(is_save=is_save):
            return
        self._noted = self._updates, is_save
        self._write_rows(wait=True)
        for number, model in [*self._models.items()]:
            try:
                parameters = model.parameters()
            except ReferenceError:  # The job has let go of this optimizer.
                del self._models[number]
                continue
            # A checkpoint may hold the weights in a lower precision.
            for weights in dict.fromkeys(map(fingerprint, [parameters, *rounded(parameters)])):
                self._writer.add_weights(weights, self._done, is_save=is_save)

    def _write_rows(self, *, wait: bool) -> None:
        while self._waiting and (wait or self._waiting[0][1].is_ready()):
            step, pending = self._waiting.popleft()
            self._writer.add_watched({"step": step} | pending.row(), self._rows.records)

    def _if_time_allows(self, work: Callable[[], None]) -> None:
        start = time.monotonic()
        if self._spent <= _SPARE_SECONDS + _SPARE_PART * (start - self._began):
            work()
            self._spent += time.monotonic() - start


def start() -> None:
    """Start logging. Each Python process of the recorded command calls this as it starts."""
    if not (folder := os.environ.get(writer.LOG_VARIABLE)):
        return
    checkpoints = os.environ.get(CHECKPOINTS_VARIABLE, "")
    recorder = RunLogger(folder, checkpoints)
    watch.start(recorder)
    saves.watch(guarded(recorder.saving), guarded(recorder.may_be_saving), checkpoints)
    atexit.register(guarded(recorder.ending))
