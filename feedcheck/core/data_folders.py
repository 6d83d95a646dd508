"""Data folders for loaders that read files. Each is written once and shared by a whole run."""

import atexit
import contextlib
import fcntl
import functools
import hashlib
import os
import pickle
import shutil
import tempfile
import threading
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from feedcheck.core.calls import announced

ROOT_VARIABLE = "FEEDCHECK_DATA"


def data_folder(write: Callable[..., object], *args: Any) -> Path:
    """Return a folder that `write(folder, *args)` has filled.

    `write` runs only once for the same arguments. Every loader, rank and process of a run gets the
    same path, and the folder is removed when the run ends.
    """
    name = getattr(getattr(write, "func", write), "__name__", type(write).__name__)
    try:
        with announced(f"data_folder({name})"):
            return written_once(write, *args)
    except Exception as error:
        error.add_note(f"(in data_folder({name}))")
        raise


# Standalone scripts copy this function, and those that it calls.
def written_once(write: Callable[..., object], *args: Any) -> Path:
    folder = root() / hashlib.sha256(ascii(as_data([write, args])).encode()).hexdigest()[:20]
    done = folder.with_suffix(".done")
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            if not done.exists():
                # The folder is written in place, because an index may hold absolute paths. A killed
                # writer may have left part of it.
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                write(folder, *args)
                done.touch()
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        finally:
            # Closing the file is not enough, because a worker forked by `write` shares it.
            fcntl.flock(lock, fcntl.LOCK_UN)
    return folder


def root() -> Path:
    """Return the run's folder for data folders. Outside a run, make one for this process."""
    if ROOT_VARIABLE not in os.environ:
        path, owner = tempfile.mkdtemp(prefix="feedcheck-data-"), os.getpid()
        # A forked worker must not remove the folder when it exits.
        atexit.register(lambda: shutil.rmtree(path, True) if os.getpid() == owner else None)
        os.environ[ROOT_VARIABLE] = path
    return Path(os.environ[ROOT_VARIABLE])


def as_data(value: Any) -> Any:
    """Return a value as plain data that is the same in every process, whatever its hash seed."""
    if type(value) in (int, float, bool, str, bytes, type(None)):
        return value
    if isinstance(value, list | tuple | dict | set | frozenset):
        parts = [*map(as_data, value.items() if isinstance(value, dict) else value)]
        is_set = isinstance(value, set | frozenset)
        return type(value).__name__, sorted(parts, key=ascii) if is_set else parts
    if isinstance(value, functools.partial):
        return as_data([value.func, value.args, value.keywords])
    if isinstance(value, types.MethodType):
        return as_data([value.__func__, value.__self__])
    if isinstance(value, types.FunctionType):
        return function_as_data(value)
    if isinstance(value, types.CodeType):
        place = [os.path.abspath(value.co_filename), value.co_firstlineno]
        return as_data([place, value.co_code, value.co_names, value.co_consts])
    if isinstance(value, type | types.ModuleType):
        return value.__name__
    try:
        return hashlib.sha256(pickle.dumps(value)).hexdigest()
    except Exception as error:
        raise TypeError(
            f"data_folder tells folders apart by their arguments, and cannot read a "
            f"{type(value).__name__} ({error}). Pass plain data, such as the records."
        ) from None


@functools.lru_cache(maxsize=64)
def function_as_data(function: types.FunctionType) -> Any:
    """Describe a function by its code, defaults and closure, as they were on the first call."""
    closed = [cell.cell_contents for cell in function.__closure__ or ()]
    closed = [each for each in closed if each is not function]
    return as_data([function.__code__, function.__defaults__, function.__kwdefaults__, closed])


_runs = threading.Lock()
_open_runs: list[contextlib.ExitStack] = []


@contextlib.contextmanager
def for_one_run() -> Iterator[None]:
    """Make a new root folder, and remove it at the end. Runs that overlap share one root."""
    with _runs:
        _open_runs.append(_open_runs[0] if _open_runs else _new_root())
    try:
        yield
    finally:
        with _runs:
            cleanup = _open_runs.pop()
            if not _open_runs:
                cleanup.close()


def _new_root() -> contextlib.ExitStack:
    cleanup, before = contextlib.ExitStack(), os.environ.get(ROOT_VARIABLE)
    os.environ[ROOT_VARIABLE] = path = tempfile.mkdtemp(prefix="feedcheck-data-")
    cleanup.callback(shutil.rmtree, path, ignore_errors=True)
    cleanup.callback(os.environ.update, {ROOT_VARIABLE: before} if before else {})
    cleanup.callback(os.environ.pop, ROOT_VARIABLE, None)
    return cleanup
