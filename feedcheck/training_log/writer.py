"""Appending rows from inside a training job. Only the standard library is imported."""

import json
import math
import operator
import os
import sys
import time
import warnings
from collections.abc import Mapping
from typing import Any

from feedcheck.training_log.kill_switch import KillSwitch

FORMAT = 1
SUFFIX = ".feedcheck.jsonl"
LOG_VARIABLE = "FEEDCHECK_LOG"
# By module: the package whose version a log names.
_PACKAGES = {name: name for name in ("torch", "lightning", "transformers", "accelerate", "keras")}
_PACKAGES["pytorch_lightning"] = "pytorch-lightning"
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class _Writer:
    def __init__(self, folder: str) -> None:
        self.folder, self.process = folder, os.getpid()
        self._file: int | None = None
        self._switch: KillSwitch | None = None
        self._has_failed = False

    def write(self, ids: Any, step: Any, epoch: Any, state: Any) -> None:
        if self._has_failed:
            return
        try:
            if self._file is None:
                self._open()
            row = {"step": _whole(step, "step"), "ids": _ids(ids), "time": time.time()}
            row |= {} if epoch is None else {"epoch": _whole(epoch, "epoch")}
            row |= {} if state is None else {"state": _plain(state)}
            row |= self._switch.before_row() if self._switch else {}
            self._append(row)
        except Exception as error:
            self._give_up(f"{type(error).__name__}: {error}")
        else:  # outside the `try`, since the job's own handler of SIGTERM may raise
            if self._switch:
                self._switch.after_row()

    def _open(self) -> None:
        (rank, size), host = _rank_and_size(), os.uname().nodename
        os.makedirs(self.folder, exist_ok=True)
        name = f"{time.time_ns()}-rank{rank}-{self.process}{SUFFIX}"
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND
        self._file = os.open(os.path.join(self.folder, name), flags, 0o666)
        found = {p: getattr(sys.modules.get(m), "__version__", "") for m, p in _PACKAGES.items()}
        header: dict[str, Any] = {"format": FORMAT, "rank": rank, "world_size": size, "host": host}
        header |= {"started": time.time(), "program": os.path.basename("".join(sys.argv[:1]))}
        self._append(header | {"versions": {name: str(v) for name, v in found.items() if v}})
        self._switch = KillSwitch.from_environment(self.folder, rank)

    def _append(self, row: Mapping[str, Any]) -> None:
        assert self._file is not None
        data = (_encode(row) + "\n").encode()
        while data:
            data = data[os.write(self._file, data) :]

    def _give_up(self, cause: str) -> None:
        """For good, since a log with a hole in it would look like lost data."""
        self._has_failed = True
        message = f"feedcheck.log cannot write to {self.folder}, and is now off: {cause}"
        try:
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        except RuntimeWarning:  # the job has made errors of warnings
            print(message, file=sys.stderr)
        try:
            self._append({"error": cause})
        except (OSError, AssertionError):
            return


_writers: list[_Writer] = []


def write(folder: str, ids: Any, step: Any, epoch: Any, state: Any) -> None:
    if not _writers or (_writers[0].folder, _writers[0].process) != (folder, os.getpid()):
        _writers[:] = [_Writer(folder)]
    _writers[0].write(ids, step, epoch, state)


def _rank_and_size() -> tuple[int, int]:
    """Lightning and Slurm start ranks without `RANK`, so torch is asked too."""
    dist: Any = sys.modules.get("torch.distributed")
    if "RANK" not in os.environ and dist and dist.is_available() and dist.is_initialized():
        return dist.get_rank(), dist.get_world_size()
    return int(os.environ.get("RANK") or 0), int(os.environ.get("WORLD_SIZE") or 0)


def _python(value: Any) -> Any:
    """An array or a tensor of any framework, as lists of Python's numbers."""
    if not hasattr(value, "tolist") and hasattr(value, "numpy"):
        value = value.numpy()
    return value.tolist() if hasattr(value, "tolist") else value


def _whole(value: Any, name: str) -> int:
    """Trainer's epoch is a float, which counts the part of it that is done."""
    value = _python(value)
    if not isinstance(value, int | float) or not abs(value) < 2**62:
        raise TypeError(f"{name} must be a number, not {value!r:.60}")
    if name == "step" and value != int(value):
        raise TypeError(f"step must be a whole number, not {value!r}")
    return int(value)


def _ids(value: Any) -> list[int | str]:
    value = _python(value)
    if isinstance(value, list | tuple | range):
        if {*map(type, value)} == {int} and min(value) >= -(2**63) and max(value) < 2**63:
            return list(value)
        return [each for part in value for each in _ids(part)]
    if isinstance(value, str | bytes):
        text = value if isinstance(value, bytes) else value.encode(errors="backslashreplace")
        return [text.decode(errors="backslashreplace")]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not hasattr(value, "__index__"):
        raise TypeError(f"ids must be whole numbers or strings, not {value!r:.60}")
    number = operator.index(value)
    # A database would round a larger one.
    return [int(number) if -(2**63) <= number < 2**63 else str(number)]


def _plain(value: Any) -> Any:
    value = _python(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value).encode(errors="backslashreplace").decode()
