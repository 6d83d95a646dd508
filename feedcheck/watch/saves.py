"""Notices that a job saves a checkpoint, from the functions that it calls or from its folder."""

import contextlib
import functools
import io
import operator
import os
import sys
from collections.abc import Callable
from typing import Any

from feedcheck.training_log.writer import SUFFIX
from feedcheck.watch.imports import when_imported

Hook = Callable[[], object]
# A call of one of these functions, listed by module, counts as a save. An optimizer's `state_dict`
# is included because jobs call it only for a checkpoint, whatever code then writes the file.
_SAVES = {
    "torch": ["optim.Optimizer.state_dict"],
    "torch.distributed.checkpoint.state_dict_saver": ["save", "async_save"],
    "safetensors.torch": ["save_file"],
    "keras": ["Model.save", "Model.save_weights"],
}


def watch(saving: Hook, may_be_saving: Hook, checkpoints: str) -> None:
    """Wrap the libraries' saving functions, so that the given hooks run before each save."""
    for module, names in _SAVES.items():
        for name in names:
            when_imported(
                module, functools.partial(_call_first, module, name, lambda *_, **__: saving())
            )

    def before_torch_save(obj: Any = None, f: Any = None, *_: Any, **__: Any) -> None:
        # Pickling a tensor calls torch.save on a buffer.
        (may_be_saving if isinstance(f, io.BytesIO) else saving)()

    def watch_torch() -> None:
        _call_first("torch", "save", before_torch_save)
        _call_first("torch", "nn.Module.state_dict", lambda *_, **__: may_be_saving())

    when_imported("torch", watch_torch)
    if checkpoints:
        sys.addaudithook(functools.partial(_on_event, checkpoints + os.sep, saving))


def _call_first(module: str, path: str, hook: Callable[..., object]) -> None:
    place, _, name = path.rpartition(".")
    # Another release of the library may not have this function.
    with contextlib.suppress(AttributeError):
        owner = operator.attrgetter(place)(sys.modules[module]) if place else sys.modules[module]
        function = getattr(owner, name)

        @functools.wraps(function)
        def watched(*arguments: Any, **named: Any) -> Any:
            hook(*arguments, **named)
            return function(*arguments, **named)

        setattr(owner, name, watched)


def _on_event(folder: str, saving: Hook, event: str, arguments: tuple[Any, ...]) -> None:
    """Report a write into the checkpoint folder. Appending is left out, since logs do that."""
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        path = None if arguments[2] & os.O_APPEND else arguments[0]
    elif event == "os.rename":
        path = arguments[1]
    else:
        return
    if isinstance(path, str | bytes | os.PathLike):
        name = os.path.abspath(os.fsdecode(path))
        if name.startswith(folder) and not name.endswith(SUFFIX):
            saving()


class Folder:
    """Remembers the entries of the checkpoint folder, to tell when they have changed."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._entries: set[tuple[str, int, int]] = set()

    def has_changed(self) -> bool:
        before, self._entries = self._entries, set()
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            for entry in [*os.scandir(self._path)]:
                if not entry.name.endswith(SUFFIX):
                    status = entry.stat()
                    self._entries.add((entry.name, status.st_size, status.st_mtime_ns))
        return self._entries != before
