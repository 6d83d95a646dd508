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

from feedcheck.core.calls import MINIMUM_SETUP_SECONDS
from feedcheck.core.phrases import shortened
from feedcheck.suites.common.job_processes import Process
from feedcheck.suites.job.cases import Kills
from feedcheck.suites.job.folder_states import FolderRecorder
from feedcheck.suites.job.observed_runs import Ending, ObservedRun
from feedcheck.suites.job.transcript import Message, RunObserver
from feedcheck.watch import STACK_SIGNAL
from feedcheck.watch.job_reporter import RAISE, REPORT, STACKS, socket_in

_TAIL_BYTES = 8_192
# Ranks that have reached a batch wait this long for the other ranks.
_RANKS_GRACE_SECONDS = 10.0
# After one rank has been killed alone, the other ranks may be idle this long.
_SURVIVORS_GRACE_SECONDS = 1.0
# A job that calls torch.compile gets this many times --timeout.
_COMPILING_FACTOR = 10
_SIGNALS = {"preempt": signal.SIGTERM, "interrupt": signal.SIGINT}
# A long reference run is stopped once it has made this many saves and batches.
_ENOUGH_SAVES, _ENOUGH_BATCHES = 3, 128
# It first goes on into its third epoch, if that takes no more than this many batches and saves.
_BATCHES_FOR_EPOCHS, _SAVES_FOR_EPOCHS = 1_024, 128
# Every reference run is stopped at the first of these limits.
MOST_BATCHES, _MOST_SECONDS, _MOST_STORED_BYTES = 4_096, 900, 8 << 30
# Each of the first batches waits in case a background save is about to begin.
_PACED_BATCHES = 32


class FollowPlan(NamedTuple):
    """How to follow one run: when to kill it, when to stop it, and whether to copy its folder."""

    timeout: float
    is_cold: bool = False
    # An earlier run may have shown how many ranks report, and whether by "log" or by "batch".
    ranks: int = 0
    unit: str = ""
    # The run is killed in batch `call`, in the way that `kill` says.
    kill: Kills | None = None
    call: int = 0
    # For a control, the run's processes are killed in its first batch, as if they had crashed.
    crashes: bool = False
    # A long run is not stopped before `least_batches`. After `most_batches` it ends as `beyond`.
    least_batches: int = 0
    most_batches: int = MOST_BATCHES
    beyond: Ending = "stopped"
    # This is true if an option is about the end of the run, so that it should not be stopped early.
    should_end: bool = False
    # Copies of the job's folder are kept here.
    store: Path | None = None
    # Each batch waits until no background save has touched the folder for this many seconds.
    pace: float = 0.0


class RunFollower:
    """Serves the socket on which one run reports. The job is paused until it gets an answer."""

    def __init__(self, plan: FollowPlan, folder: Path, scratch: Path) -> None:
        self._plan, self._folder, self._scratch = plan, folder, scratch
        self.server = socket.socket(socket.AF_UNIX)
        with socket_in(str(scratch)) as address:
            self.server.bind(address)
        self.server.listen(128)
        self.server.setblocking(False)
        self.output, self.output_end = os.pipe()
        os.set_blocking(self.output, False)
        self.processes: list[Process] = []
        self.transcript = RunObserver()
        self._recorder = FolderRecorder(folder, plan.store) if plan.store else None
        self._tail = bytearray()
        self._ranks, self._pids = plan.ranks, dict[int, int]()
        self._sessions: dict[int, int] = {}
        # These ranks are paused in a batch until their connections are closed.
        self._held: dict[int, tuple[socket.socket, Message]] = {}
        self._began = self._news = self._held_since = time.monotonic()
        self._last_batch = self._last_background = 0.0
        self._batches = self._saves = 0
        self._is_saving = self._is_compiling = self._is_doomed = False
        self._ending: Ending | None = None

    def step(self) -> bool:
        """Handle the messages and output that have arrived, and return whether the run is over."""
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

    def observed(self) -> ObservedRun:
        """Return what the run did. Call this once all of the job's processes have ended."""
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
        connection.settimeout(self._plan.timeout)
        try:
            with connection.makefile("rb") as file:
                message = msgspec.json.decode(file.readline(), type=Message)
        except (OSError, msgspec.DecodeError):  # A signal has cut the message short.
            connection.close()
            return
        # A job may look for a checkpoint by trying to open it.
        if message.kind != "read" or (self._folder / message.path).exists():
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
        """Detect a launcher: feedcheck gives each rank its own session, and a launcher does not."""
        with contextlib.suppress(ProcessLookupError):
            if self._sessions.setdefault(os.getsid(message.pid), message.rank) != message.rank:
                self.transcript.run.starts_ranks = True

    def _counts(self, message: Message) -> bool:
        """Whether this message starts the batch that the ranks are to be paused in next."""
        unit = self._plan.unit or self.transcript.unit
        if message.kind != unit or self._plan.unit:
            return (
                message.kind == unit and self.transcript.count(message.rank, unit) > self._batches
            )
        return message.rank == min(self.transcript.ranks) or self._has_caught_up(message)

    def _has_caught_up(self, message: Message) -> bool:
        leader = min(self.transcript.ranks)
        behind = self.transcript.count(leader) - self.transcript.count(message.rank)
        return behind < 0 or (behind == 0 and leader in self._held)

    def _dies_alone(self, message: Message) -> bool:
        """Whether the case kills only the rank that sent this message, at this very point."""
        kill, transcript = self._plan.kill, self.transcript
        if not kill or kill.alone != message.rank or self._is_doomed:
            return False
        is_due = message.kind == ("operation" if kill.operation else "stepped")
        place = transcript.count(message.rank), transcript.operations_since_batch(message.rank)
        return is_due and place == (self._plan.call, kill.operation)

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
        """Whether all ranks have reached the batch, and any background save has ended."""
        now, known = time.monotonic(), self.transcript.ranks
        message = next(iter(self._held.values()))[1]
        missing = (self._ranks or message.world_size) - len(self._held)
        if missing > 0 and missing > self._ranks_gone():
            if now < self._held_since + _RANKS_GRACE_SECONDS:
                return False
            self._ranks = sum(bool(self.transcript.count(rank)) for rank in known)
        waits_from = self._held_since if self._batches < _PACED_BATCHES else 0.0
        return now >= max(waits_from, self._last_background) + self._plan.pace

    def _ranks_gone(self) -> int:
        """Return how many ranks have exited, which a rank with no work left may do early."""
        pids = self._pids | {own.pid: rank for rank, own in self.transcript.ranks.items()}
        alive = {rank for pid, rank in pids.items() if _is_alive(pid)}
        return len({*pids.values()} - alive)

    def _end_batch(self) -> None:
        """Copy the folder, and then kill the paused ranks, stop them or let them go on."""
        plan, (_, message) = self._plan, self._held[min(self._held)]
        self._batches = self.transcript.count(message.rank, message.kind)
        if self._recorder:
            self._is_saving |= self._recorder.look("log" if message.kind == "log" else "batch")
            if self._is_saving and self._batches > 1:
                self._saves += 1
            self._is_saving = False
        self._news = self._last_batch = time.monotonic()
        how = plan.kill.how if plan.kill and self._batches == plan.call else ""
        if how == "kill" or (self._is_doomed and plan.kill and plan.kill.how == "torn"):
            self._ending = "killed"
        elif self._batches > plan.most_batches or self._has_seen_enough():
            self._ending = plan.beyond
        elif plan.crashes:
            self._crash()
        else:
            self._release(how)

    def _crash(self) -> None:
        """Kill the job without noting it, so that only its exit status can show the failure."""
        for process in self.processes:
            if process.poll() is None:
                os.kill(process.pid, signal.SIGKILL)
                process.wait()

    def _release(self, how: str) -> None:
        """Let the paused ranks go on, after sending them the signal or exception in `how`."""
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
        """Whether a long reference run has gone far enough to be stopped."""
        if not self._recorder:
            return False
        is_late = time.monotonic() > self._began + _MOST_SECONDS
        if is_late or self._recorder.stored_bytes > _MOST_STORED_BYTES:
            return True
        if self._batches < self._plan.least_batches:
            return False
        if self._saves >= _SAVES_FOR_EPOCHS:
            return True
        if self._plan.should_end or self._saves < _ENOUGH_SAVES or self._batches < _ENOUGH_BATCHES:
            return False
        own = self.transcript.ranks[min(self.transcript.ranks)]
        told = (each for each in (own.logged, own.watched) if each and each[-1].epoch is not None)
        epochs = len({batch.epoch for batch in next(told, ())})
        return epochs not in (1, 2) or self._batches >= _BATCHES_FOR_EPOCHS

    def _ending_by(self, statuses: list[int | None]) -> Ending | None:
        """Return how the run has ended, given its processes' exit statuses, or None if not yet."""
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
        """Return how many seconds the job may be idle before it counts as hung."""
        plan = self._plan
        if self._is_doomed and plan.kill and plan.kill.alone is not None:
            return _SURVIVORS_GRACE_SECONDS
        if self._is_compiling:
            return plan.timeout * _COMPILING_FACTOR
        if plan.is_cold and not self._batches:
            return max(plan.timeout, MINIMUM_SETUP_SECONDS)
        return plan.timeout

    def _stacks(self) -> list[str]:
        """Return the stack of each hung process, which the watcher writes out on a signal."""
        path, lines = self._scratch / STACKS, []
        trainers = {own.pid: f"rank {rank}" for rank, own in self.transcript.ranks.items()}
        for pid in [each for each in trainers or self._pids if _is_alive(each)]:
            path.write_text("")
            os.kill(pid, STACK_SIGNAL)
            time.sleep(0.2)
            # The main thread comes last, with its innermost frame first.
            frames = path.read_text(errors="replace").split("most recent call first):")[-1]
            lines.append(f"{trainers.get(pid, f'process {pid}')} is stuck at:")
            lines += [shortened(line, 200) for line in frames.strip("\n").splitlines()[:6]]
        return lines


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
