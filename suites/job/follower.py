"""Following one run of a job: answering its messages, copying its folder, and killing it."""

import contextlib
import os
import signal
import socket
import time
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil

from feedcheck.suites.common.job_processes import Process
from feedcheck.suites.job.cases import Kills
from feedcheck.suites.job.folder_states import FolderRecorder
from feedcheck.suites.job.observed_runs import Ending, ObservedRun
from feedcheck.suites.job.transcript import Message, Transcript
from feedcheck.toolkit import MINIMUM_SETUP_SECONDS, shortened
from feedcheck.watch.job_reporter import RAISE, REPORT, STACK_SIGNAL, STACKS, socket_in

_TAIL_BYTES = 8_192
# How long the ranks that have reached a batch wait for the others.
_RANKS_GRACE_SECONDS = 10.0
# How long the other ranks may stay silent after one has died alone.
_SURVIVORS_GRACE_SECONDS = 1.0
_COMPILING_FACTOR = 10
_SIGNALS = {"preempt": signal.SIGTERM, "interrupt": signal.SIGINT}
# A run that is copied is stopped once it has this many saves, and the batches below.
_ENOUGH_SAVES, _ENOUGH_BATCHES = 3, 128
# It goes on into its third epoch if it gets there within this many batches.
_BATCHES_FOR_EPOCHS = 1_024
# It is stopped in any case at the first of these.
_MOST_SAVES, _MOST_BATCHES, _MOST_SECONDS, _MOST_STORED_BYTES = 128, 4_096, 900, 8 << 30
# Each of this many batches waits for a background save that may be about to begin.
_PACED_BATCHES = 32


class FollowPlan(NamedTuple):
    """What to do with a run."""

    timeout: float
    is_cold: bool = False
    # How many ranks report, and whether by "log" or by "batch", if an earlier run has shown that.
    ranks: int = 0
    unit: str = ""
    # It is stopped as `kill` says, in the batch `call`.
    kill: Kills | None = None
    call: int = 0
    # It is ended when it has more batches than this, with this ending.
    most_batches: int = _MOST_BATCHES
    beyond: Ending = "stopped"
    # Whether an option is about the run's end, so that only a hard limit may stop it.
    should_end: bool = False
    # Where to keep copies of its folder.
    store: Path | None = None
    # A batch waits until the folder has been still for this many seconds.
    pace: float = 0.0


class RunFollower:
    def __init__(self, watch: FollowPlan, folder: Path, scratch: Path) -> None:
        self._watch, self._scratch = watch, scratch
        self.server = socket.socket(socket.AF_UNIX)
        with socket_in(str(scratch)) as address:
            self.server.bind(address)
        self.server.listen(128)
        self.server.setblocking(False)
        self.output, self.output_end = os.pipe()
        os.set_blocking(self.output, False)
        self.processes: list[Process] = []
        self.transcript = Transcript()
        self._recorder = FolderRecorder(folder, watch.store) if watch.store else None
        self._tail = bytearray()
        self._ranks, self._pids = watch.ranks, dict[int, int]()
        self._sessions: dict[int, int] = {}
        # The ranks that wait in a batch, each with its connection and its message.
        self._held: dict[int, tuple[socket.socket, Message]] = {}
        self._began = self._news = self._held_since = time.monotonic()
        self._last_batch = self._last_background = 0.0
        self._batches = self._saves = 0
        self._is_saving = self._is_compiling = self._is_doomed = False
        self._ending: Ending | None = None

    def step(self) -> bool:
        """Take what has come. Returns whether the run is over."""
        self._read_output()
        statuses = [each.poll() for each in self.processes]
        with contextlib.suppress(BlockingIOError):
            for _ in range(len(self._pids) + 1):
                self._receive(self.server.accept()[0])
        if self._held and not self._ending and self._may_go_on():
            self._end_batch()
        if self.transcript.run.problem:
            self._ending = "stopped"
        self._ending = self._ending or self._ending_by(statuses)
        return bool(self._ending)

    def run(self) -> ObservedRun:
        """Call it once all the job's processes are gone."""
        self._read_output()
        run = self.transcript.finished()
        run.ending, run.output = self._ending or "killed", self._tail.decode(errors="replace")
        if self._recorder:
            self._recorder.look("end")
            run.folder_states = self._recorder.folder_states
        return run

    def close(self) -> None:
        for connection, _ in self._held.values():
            connection.close()
        self.server.close()
        os.close(self.output)
        os.close(self.output_end)
        if self._recorder:
            self._recorder.close()

    def _read_output(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._tail += os.read(self.output, 1 << 20)
            del self._tail[:-_TAIL_BYTES]

    def _receive(self, connection: socket.socket) -> None:
        connection.settimeout(self._watch.timeout)
        try:
            with connection.makefile("rb") as file:
                message = msgspec.json.decode(file.readline(), type=Message)
        except (OSError, msgspec.DecodeError):  # A signal has cut the message short.
            connection.close()
            return
        self.transcript.add(message)
        self._pids[message.pid] = message.rank
        if message.kind == "started" and message.world_size > 1:
            self._note_session(message)
        self._is_compiling |= message.kind == "compiling"
        # A job that hangs may still append to its log.
        if message.opening != "append":
            self._news = time.monotonic()
        if message.kind in ("log", "batch") and self._counts(message):
            if not self._held:
                self._held_since = time.monotonic()
            self._held[message.rank] = connection, message
            return
        if self._dies_alone(message):
            self._is_doomed = self.transcript.run.went_on = True
            os.kill(message.pid, signal.SIGKILL)
        if message.kind in ("operation", "look"):
            self._note_operation(message)
        connection.close()

    def _note_session(self, message: Message) -> None:
        """Each process that we start has a session, so two ranks in one come from a launcher."""
        with contextlib.suppress(ProcessLookupError):
            if self._sessions.setdefault(os.getsid(message.pid), message.rank) != message.rank:
                self.transcript.run.starts_ranks = True

    def _counts(self, message: Message) -> bool:
        """Whether the message is of a batch that the ranks have not left behind already."""
        unit = self._watch.unit or self.transcript.unit
        if message.kind != unit or self._watch.unit:
            return (
                message.kind == unit and self.transcript.count(message.rank, unit) > self._batches
            )
        return message.rank == min(self.transcript.ranks) or self._has_caught_up(message)

    def _has_caught_up(self, message: Message) -> bool:
        leader = min(self.transcript.ranks)
        behind = self.transcript.count(leader) - self.transcript.count(message.rank)
        return behind < 0 or (behind == 0 and leader in self._held)

    def _dies_alone(self, message: Message) -> bool:
        kill, transcript = self._watch.kill, self.transcript
        if not kill or kill.alone != message.rank or self._is_doomed:
            return False
        is_due = message.kind == ("operation" if kill.operation else "stepped")
        place = transcript.count(message.rank), transcript.operations_since_batch(message.rank)
        return is_due and place == (self._watch.call, kill.operation)

    def _note_operation(self, message: Message) -> None:
        if not self._recorder:
            return
        self._is_saving |= self._recorder.look(
            "operation" if message.kind == "operation" else "between"
        )
        if message.opening:
            self._recorder.openings[message.path] = message.opening
        if not message.is_trainer and message.opening != "append" and self._batches:
            now, run = time.monotonic(), self.transcript.run
            pause = now - max(self._last_batch, self._last_background)
            run.background_pause = max(run.background_pause or 0.0, pause)
            self._last_background = now

    def _may_go_on(self) -> bool:
        """Ranks go through their batches together, so that a copy is of one batch on all."""
        now, known = time.monotonic(), self.transcript.ranks
        message = next(iter(self._held.values()))[1]
        missing = (self._ranks or message.world_size) - len(self._held)
        if missing > 0 and missing > self._ranks_gone():
            if now < self._held_since + _RANKS_GRACE_SECONDS:
                return False
            self._ranks = sum(bool(self.transcript.count(rank)) for rank in known)
        waits_from = self._held_since if self._batches < _PACED_BATCHES else 0.0
        return now >= max(waits_from, self._last_background) + self._watch.pace

    def _ranks_gone(self) -> int:
        """A rank may find its part done, and end with no batch."""
        pids = self._pids | {own.pid: rank for rank, own in self.transcript.ranks.items()}
        alive = {rank for pid, rank in pids.items() if _is_alive(pid)}
        return len({*pids.values()} - alive)

    def _end_batch(self) -> None:
        watch, (_, message) = self._watch, self._held[min(self._held)]
        self._batches = self.transcript.count(message.rank, message.kind)
        if self._recorder:
            self._is_saving |= self._recorder.look("log" if message.kind == "log" else "batch")
            self._saves += self._is_saving and self._batches > 1
            self._is_saving = False
        self._news = self._last_batch = time.monotonic()
        how = watch.kill.how if watch.kill and self._batches == watch.call else ""
        if how == "kill" or (self._is_doomed and watch.kill and watch.kill.how == "torn"):
            self._ending = "killed"
        elif self._batches > watch.most_batches or self._has_seen_enough():
            self._ending = watch.beyond
        else:
            self._release(how)

    def _release(self, how: str) -> None:
        if how in (*_SIGNALS, "exception"):
            self._is_doomed = True
        if how in _SIGNALS:
            # A scheduler or torchrun signals the whole group, and so a loader's workers too.
            for group in {os.getpgid(message.pid) for _, message in self._held.values()}:
                os.killpg(group, _SIGNALS[how])
        while self._held:
            with self._held.popitem()[1][0] as connection, contextlib.suppress(ConnectionError):
                if how in (*_SIGNALS, "exception"):
                    connection.sendall(RAISE if how == "exception" else REPORT)

    def _has_seen_enough(self) -> bool:
        if not self._recorder:
            return False
        if self._saves >= _MOST_SAVES or self._recorder.stored_bytes > _MOST_STORED_BYTES:
            return True
        if time.monotonic() > self._began + _MOST_SECONDS:
            return True
        if self._watch.should_end or self._saves < _ENOUGH_SAVES or self._batches < _ENOUGH_BATCHES:
            return False
        own = self.transcript.ranks[min(self.transcript.ranks)]
        told = (each for each in (own.logged, own.watched) if each and each[-1].epoch is not None)
        epochs = len({batch.epoch for batch in next(told, ())})
        return epochs not in (1, 2) or self._batches >= _BATCHES_FOR_EPOCHS

    def _ending_by(self, statuses: list[int | None]) -> Ending | None:
        failure, run = next(filter(None, statuses), 0), self.transcript.run
        # After a signal, each rank gets its time to save, whatever the others do.
        if None not in statuses or (failure and not self._is_doomed):
            if self._is_doomed:
                return "killed"
            run.status = failure
            return "failed" if failure else "finished"
        if self._held or time.monotonic() < self._news + self._patience():
            return None
        if self._is_doomed:
            return "killed"
        run.stacks = self._stacks()
        return "silent"

    def _patience(self) -> float:
        watch = self._watch
        if self._is_doomed and watch.kill and watch.kill.alone is not None:
            return _SURVIVORS_GRACE_SECONDS
        if self._is_compiling:
            return watch.timeout * _COMPILING_FACTOR
        if watch.is_cold and not self._batches:
            return max(watch.timeout, MINIMUM_SETUP_SECONDS)
        return watch.timeout

    def _stacks(self) -> list[str]:
        """Where each process stands. The watcher has had them write that out on a signal."""
        path, lines = self._scratch / STACKS, []
        trainers = {own.pid: f"rank {rank}" for rank, own in self.transcript.ranks.items()}
        for pid in [each for each in trainers or self._pids if _is_alive(each)]:
            path.write_text("")
            os.kill(pid, STACK_SIGNAL)
            time.sleep(0.2)
            # The main thread comes last, with its innermost frame first.
            frames = path.read_text(errors="replace").split("most recent call first):")[-1]
            lines.append(f"{trainers.get(pid, f'process {pid}')} stands at:")
            lines += [shortened(line, 200) for line in frames.strip("\n").splitlines()[:6]]
        return lines


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
