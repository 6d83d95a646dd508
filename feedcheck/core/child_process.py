"""A child Python process that runs functions on request, and is watched for crashes and hangs."""

import atexit
import contextlib
import mmap
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import psutil

from feedcheck.core import builds, calls, data_folders, forks
from feedcheck.core.child_main import OUTPUT_FILE, send, tail_of
from feedcheck.core.exceptions import CannotJudge, NoRuntime, Outcome, Violation, subject_stack
from feedcheck.core.process_cleanup import MARKER, end_processes, start_janitor

_MOST_OUTPUT_BYTES = 64 << 20
_POLL_SECONDS = 0.05
_EXIT_SECONDS = 10.0
_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')


class Child:
    """One child interpreter, with its own session, temporary folder and captured output.

    Call `start`, and then `poll` until `done` is true. The call's result is then in `value`, or its
    exception in `error`. A crash or a hang also sets `error`, and makes `alive` false.
    """

    def __init__(
        self,
        environment: Mapping[str, str],
        *,
        private_network: bool = False,
        folder: Path | None = None,
        temporary: Path | None = None,
        parent: "Child | None" = None,
    ) -> None:
        """Start the child. `temporary` is a TMPDIR to share, and `parent` a child to fork from."""
        prefix = _network_namespace() if private_network else []
        # The name is short, because a socket inside the folder has only about 100 bytes for its
        # path.
        self.scratch = Path(tempfile.mkdtemp(prefix="fc"))
        self.activity = calls.Activity()
        with open(self.scratch / "activity", "w+b") as file:
            file.truncate(calls.ACTIVITY_BYTES)
            self.activity.attach(mmap.mmap(file.fileno(), calls.ACTIVITY_BYTES))
        self._connection, theirs = Pipe()
        self._output = os.open(self.scratch / OUTPUT_FILE, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        arguments = [str(theirs.fileno()), str(int(private_network))]
        own = {
            MARKER: str(self.scratch),
            "TMPDIR": str(temporary or self.scratch),
            data_folders.ROOT_VARIABLE: str(data_folders.root()),
            "HYPOTHESIS_STORAGE_DIRECTORY": str(self.scratch / "hypothesis"),
            "PYTHONUNBUFFERED": "1",
            "PYTHONIOENCODING": "utf-8:backslashreplace",
        }
        files = theirs.fileno(), self._output
        pid = parent.ask(forks.fork_child, own, files=files) if parent else None
        self.is_fork = bool(pid)
        self._process = (
            _Fork(pid, parent)
            if parent and pid
            else subprocess.Popen(
                [*prefix, sys.executable, "-P", "-m", "feedcheck.core.child_main", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=files[:1],
                env={**os.environ, **environment, **own},
                cwd=folder,
                start_new_session=True,
            )
        )
        theirs.close()
        # Only top-level children get a janitor. Their own children are killed with them.
        leftovers = [self.scratch, data_folders.root()]
        is_top = MARKER not in os.environ
        self._janitor = start_janitor(self._process.pid, leftovers) if is_top else None
        self._asking = threading.RLock()
        self.alive = True
        # "crashed" or "hung", once that has happened.
        self.ending = ""
        self.done = True
        self.value: Any = None
        self.error: Outcome | None = None
        self.latest_update: Any = None
        self._stopwatch = calls.Stopwatch(self.activity, float("inf"))

    def start(self, timeout: float, function: Callable[..., Any], *arguments: Any) -> None:
        self.done, self.value, self.error, self.latest_update = False, None, None, None
        self.activity.announce_case(None)
        self._stopwatch = calls.Stopwatch(self.activity, timeout)
        # If the child has died, `poll` will report that.
        with contextlib.suppress(OSError):
            send(self._connection, (function, arguments))

    def fork(self) -> "Child | None":
        """Return a fork of this child, or None if it has died. Check `forks.is_safe` first."""
        child = Child({}, parent=self)
        if not child.is_fork:
            child.close()
        return child if child.is_fork else None

    def ask(self, function: Callable[..., Any], *arguments: Any, files: Sequence[int] = ()) -> Any:
        """Make a quick call from any thread. Return its value, or None if the child has died."""
        with self._asking, contextlib.suppress(OSError):
            if self.alive:
                self.start(_EXIT_SECONDS * 3, function, *arguments)
                if files:
                    with socket.socket(fileno=os.dup(self._connection.fileno())) as channel:
                        socket.send_fds(channel, [b"."], files)
                while not self.done:
                    wait_for_news([self])
                return self.value
        return None

    def poll(self) -> None:
        if os.fstat(self._output).st_size > _MOST_OUTPUT_BYTES:
            tail = tail_of(self._output)
            os.ftruncate(self._output, 0)
            os.write(self._output, tail.encode())
        # A crash is detected from the exit status, because forked workers keep the pipes open.
        status = self._process.poll()
        self._read_messages()
        if self.done:
            return
        if status is not None:
            self._give_up("crashed", _cause_of_death(status))
        elif self._stopwatch.overdue():
            self._process.send_signal(signal.SIGUSR1)
            # The child needs a moment to write its stack.
            time.sleep(0.2)
            self._give_up("hung", f"no answer for {self._stopwatch.limit:g} s")

    def has_leaked_files(self) -> bool:
        with contextlib.suppress(psutil.Error):
            return builds.has_leaked(psutil.Process(self._process.pid).num_fds())
        return False

    def close(self) -> None:
        """End the child with everything that it started, and remove its temporary files."""
        with self._asking:
            if self.alive:
                self._close()

    def _close(self) -> None:
        if self.done and not self.ending and self._holds_shared_memory():
            # Some libraries free shared memory only at exit, and leftovers would break the next
            # child.
            with contextlib.suppress(OSError, EOFError):
                send(self._connection, (atexit._run_exitfuncs, ()))
                self._connection.poll(_EXIT_SECONDS)
        self.alive = False
        end_processes(self._process.pid, str(self.scratch))
        self._process.wait()
        self._connection.close()
        if self._janitor:
            self._janitor.kill()
            self._janitor.communicate()
        os.close(self._output)
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _holds_shared_memory(self) -> bool:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self._process.pid)
            files = (file for each in [process, *process.children()] for file in each.open_files())
            return any(file.path.startswith("/dev/shm/") for file in files)
        return False

    def _read_messages(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while not self.done and self._connection.poll():
                kind, content = self._connection.recv()
                if kind == "update":
                    self.latest_update = content
                    continue
                self.done = True
                self.value, self.error = (content, None) if kind == "value" else (None, content)

    def _give_up(self, kind: str, cause: str) -> None:
        self.ending = kind
        output = tail_of(self._output)
        summary = f"{cause} in {self.activity.call}" if self.activity.call else cause
        stack = self._last_stack()
        if self.activity.judged:
            self.error = Violation(kind, summary, stack=stack)
            self.error.evidence.output = output
        else:
            fix = ["If it is only slow, raise --timeout."] if kind == "hung" else []
            lines = [f"the process {kind}: {summary}", *stack, *output.splitlines()[-5:]]
            self.error = CannotJudge("\n".join(lines + fix), topic="time" if fix else "")
        self.done = True
        self.close()

    def _last_stack(self) -> list[str]:
        try:
            dump = (self.scratch / "stack").read_text(errors="replace")
        except OSError:
            return []
        threads = [text for text in dump.split("\n\n") if _FRAME.search(text)]
        # The dump lists the main thread last, and marks a thread that crashed as current.
        current = [text for text in threads if "Current thread" in text]
        chosen = current if "Fatal Python error" in dump and current else threads
        frames = _FRAME.findall(chosen[-1]) if chosen else []
        return subject_stack((file, int(line), name) for file, line, name in reversed(frames))


class _Fork:
    """A stand-in for `Popen` for a forked child, which only its own parent can wait for."""

    def __init__(self, pid: int, parent: Child) -> None:
        self.pid, self._parent = pid, parent
        self._status: int | None = None

    def poll(self) -> int | None:
        with contextlib.suppress(psutil.NoSuchProcess):
            if self._status is None and psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE:
                return None
        return self.wait()

    def wait(self) -> int:
        if self._status is None:
            status = self._parent.ask(forks.exit_status, self.pid)
            self._status = -signal.SIGKILL if status is None else status
        return self._status

    def send_signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)


def wait_for_news(children: Sequence[Child]) -> None:
    """Wait briefly for a message from any busy child, and then poll each of them."""
    busy = [child for child in children if not child.done]
    wait([child._connection for child in busy], _POLL_SECONDS)
    for child in busy:
        child.poll()


def _cause_of_death(status: int) -> str:
    if status >= 0:
        return f"exit with status {status}"
    try:
        return f"killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"killed by signal {-status}"


def _network_namespace() -> list[str]:
    command = ["unshare", "--map-root-user", "--net"]
    if shutil.which("unshare") is None:
        cause = "there is no `unshare` command"
    else:
        probe = subprocess.run([*command, "true"], capture_output=True, text=True, check=False)
        if probe.returncode == 0:
            return command
        cause = probe.stderr.strip()
    raise NoRuntime(
        "this runtime listens on every network interface, so feedcheck starts it only in a "
        f"private network namespace, and none can be made on this machine: {cause}"
    )
