"""The main program of a child process, which calls functions that its supervisor sends it."""

import faulthandler
import fcntl
import mmap
import os
import pickle
import signal
import socket
import struct
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from feedcheck.core import calls
from feedcheck.core.exceptions import Outcome, Violation, cannot_judge
from feedcheck.core.process_cleanup import MARKER
from feedcheck.core.requested_versions import overlaid_versions

PROJECT_VARIABLE = "FEEDCHECK_PROJECT"
OUTPUT_FILE = "output"
_OUTPUT_TAIL_BYTES, _MOST_PRINTED_BYTES = 4096, 64 << 20

# Both lists are empty in a process that is not a child.
_to_supervisor: list[Connection] = []
_output_file: list[int] = []


def send(connection: Connection, message: object) -> None:
    """Send a plain pickle. `Connection.send` would turn a torch tensor into shared memory."""
    connection.send_bytes(pickle.dumps(message))


def send_update(content: object) -> None:
    """Send the supervisor what is known so far, in case the current call never returns."""
    for connection in _to_supervisor:
        send(connection, ("update", content))


class _OutputLimit:
    """Counts what one law has printed. Past a limit, output is discarded to save time."""

    printed = 0
    # A copy of the output file's descriptor, kept while output is being discarded.
    kept: int | None = None


def forget_output(*, afresh: bool = False) -> None:
    """Empty the captured output, so that a failure shows only what its own case printed."""
    if afresh:
        _OutputLimit.printed = 0
        if _OutputLimit.kept is not None:
            _print_to(_OutputLimit.kept)
            _OutputLimit.kept = None
    for file in _output_file if _OutputLimit.kept is None else ():
        if size := os.fstat(file).st_size:
            os.ftruncate(file, 0)
        _OutputLimit.printed += size
        if _OutputLimit.printed > _MOST_PRINTED_BYTES:
            os.write(1, b"(so much was printed that the rest was not kept; a replay shows it)\n")
            _OutputLimit.kept = os.dup(1)
            _print_to(os.open(os.devnull, os.O_WRONLY))


def _print_to(file: int) -> None:
    os.dup2(file, 1)
    os.dup2(file, 2)
    os.close(file)


def recent_output() -> str:
    return "".join(map(tail_of, _output_file))


def tail_of(file: int) -> str:
    start = max(os.fstat(file).st_size - _OUTPUT_TAIL_BYTES, 0)
    return os.pread(file, _OUTPUT_TAIL_BYTES, start).decode(errors="backslashreplace")


def supervisor_fd() -> int:
    return _to_supervisor[0].fileno()


def serve(connection_fd: int, private_network: int = 0) -> NoReturn:
    scratch = Path(os.environ[MARKER])
    with open(scratch / "activity", "r+b") as file:
        calls.activity.attach(mmap.mmap(file.fileno(), calls.ACTIVITY_BYTES))
    _write_stacks_to(os.open(scratch / "stack", os.O_WRONLY | os.O_CREAT))
    if private_network:
        raise_loopback()
    os.set_inheritable(connection_fd, False)
    connection = Connection(connection_fd)
    _to_supervisor[:] = [connection]
    _output_file[:] = [os.open(scratch / OUTPUT_FILE, os.O_RDWR)]
    # A subject that parses its command line must not find ours.
    del sys.argv[1:]
    # These go last, so that a project folder named like a framework does not shadow it.
    sys.path += filter(None, [os.getcwd(), os.environ.get(PROJECT_VARIABLE)])
    while connection.poll(None):
        try:
            function, arguments = connection.recv()
            forget_output(afresh=True)
            value = function(*arguments)
            overlaid_versions()
            send(connection, ("value", value))
        except (EOFError, ConnectionError):
            break
        except Outcome as outcome:
            if isinstance(outcome, Violation):
                outcome.evidence.output = outcome.evidence.output or recent_output()
            send(connection, ("error", outcome))
        except BaseException as error:
            send(connection, ("error", cannot_judge("a child process failed", error)))
    os._exit(0)


def _write_stacks_to(file: int) -> None:
    faulthandler.enable(file)
    faulthandler.register(signal.SIGUSR1, file)
    real_exit, own_pid = os._exit, os.getpid()

    def traced_exit(status: int) -> NoReturn:
        if os.getpid() == own_pid:
            faulthandler.dump_traceback(file, all_threads=False)
        real_exit(status)

    os._exit = traced_exit


def raise_loopback() -> None:
    set_interface_flags, up = 0x8914, 0x1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_interface_flags, struct.pack("16sH22x", b"lo", up))


if __name__ == "__main__":
    # The module is imported by its real name, so that `serve` and `send_update` share its state.
    from feedcheck.core import child_main

    child_main.serve(*map(int, sys.argv[1:]))
