"""Drives one loader as a trainer would, and records each call that it makes."""

import contextlib
import copy
import json
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from feedcheck.core import CannotJudge, calling
from feedcheck.toolkit import checkpoint_protocols, checkpoint_stores
from feedcheck.toolkit.checkpoint_protocols import Protocol
from feedcheck.toolkit.frozen_elements import Frozen
from feedcheck.toolkit.history import Event
from feedcheck.toolkit.recorder import Recorder
from feedcheck.toolkit.script_helpers import EMPTY_PASSES
from feedcheck.toolkit.seeds import GlobalGenerators
from feedcheck.toolkit.trainers import TRAINERS, Trainer

# A transport is a way to carry a state to another loader. Each has the name that a failure gives
# it, its code for a script, and a function that does the same as that code.
_TRANSPORTS: dict[str, tuple[str, str, Callable[[Any], Any]]] = {
    "copy": ("copying the state", "copy.deepcopy({})", copy.deepcopy),
    "json": (
        "json.dumps(state)",
        "json.loads(json.dumps({}))",
        lambda s: json.loads(json.dumps(s)),
    ),
    "dumps": ("pickle.dumps(state)", "pickle.dumps({})", pickle.dumps),
    "loads": ("pickle.loads(state)", "pickle.loads({})", pickle.loads),
    "torch-save": (
        "torch.save() and torch.load()",
        "through_torch_save({})",
        checkpoint_stores.through_torch_save,
    ),
    "accelerate": (
        "torch.save() and accelerate's load()",
        "through_accelerate({})",
        checkpoint_stores.through_accelerate,
    ),
    "grain": ("Grain's checkpoint handler", "through_grain({})", checkpoint_stores.through_grain),
}


@dataclass(frozen=True)
class State:
    """A loader's saved state, with what a trainer stores beside it in a checkpoint."""

    value: Any
    # The variable that holds this state in a script.
    name: str
    epoch: int
    # The global random generators and their variable, if the trainer saves them.
    generators: tuple[GlobalGenerators, str] | None = None
    # The number of restarts that happened before this state was saved.
    restarts: int = 0
    trainer: Trainer = TRAINERS["none"]

    def through(self, recorder: Recorder, *transports: str, **who: Any) -> "State":
        """Pass the state through each transport. A state that cannot be copied is used as is."""
        value, name = self.value, self.name
        for transport in transports:
            own = self.trainer.own_transports.get(transport, transport)
            what, code, function = _TRANSPORTS[own]
            source, name = name, recorder.name("state")
            fields = {"name": name, "source": source, **who}
            with recorder.call(what, code.format(source), "transport", **fields) as event:
                try:
                    value = function(value)
                except Exception:
                    if transport != "copy":
                        raise
                    event.code = source
        return replace(self, value=value, name=name)

    def through_dcp(self, recorder: Recorder, fresh: "State") -> "State":
        """Save with `torch.distributed.checkpoint`, and load into a new loader's `fresh` state."""
        name, value = recorder.name("state"), None
        code = f"through_dcp({self.name}, {fresh.name})"
        what = "torch.distributed.checkpoint"
        with recorder.call(what, code, "transport", name=name, source=self.name):
            value = checkpoint_stores.through_dcp(self.value, fresh.value)
        return replace(self, value=value, name=name)


class Pipeline:
    """A loader that a factory has built, with methods to read, save and load it.

    `build` is the event that built the loader. `keep` turns an element into the copy that the
    history stores. A pass is one iteration over the loader, which is usually an epoch.
    """

    def __init__(
        self, recorder: Recorder, build: Event, built: Any, keep: Callable[[Any], Frozen]
    ) -> None:
        self.built = built
        self.epoch = 0
        self.ended = False
        self.loaded: State | None = None
        # The reads whose elements were kept, since the last load or the start of the pass.
        self.takes: list[Event] = []
        # `flow` notes here how many elements the loader had yielded at the end of each pass.
        self.epoch_ends: list[int] = []
        self.trainer = TRAINERS["none"]
        self.saves_generators = False
        # A self-test sets these flags to break the loader on purpose. They make it ignore loads,
        # drop its next element, or drop every element after a load.
        self.ignores_loads = self.drops_one = self.drops_all = False
        self._recorder, self._keep, self._name = recorder, keep, build.name
        self._who: dict[str, Any] = {"life": build.life, "rank": build.rank}
        self._protocol = Protocol("loader")
        self._iterator: Any = None
        self._iterator_name = "iterator"
        self._yielded = self._empty_passes = 0
        # This is True while the script's iterator runs on through later epochs.
        self.is_flowing = False
        self._generators: tuple[GlobalGenerators, str] | None = None

    def find_protocol(self, methods: Sequence[str] = ()) -> None:
        """Find the loader's methods for saving and loading. Call this before `save` or `load`."""
        if protocol := checkpoint_protocols.own_protocol(self.built, methods):
            self._protocol = protocol
            if protocol.on == "iterator":
                self._iterator, self._iterator_name = self.built, self._name
            return
        if checkpoint_protocols.is_iterable(self.built):
            self._iter()
        if self._recorder.raised:
            self._protocol = Protocol("iterator", *methods or ("get_state", "set_state"))
        else:
            self._protocol = checkpoint_protocols.iterators_protocol(
                self.built, self._iterator, methods
            )

    @property
    def has_epochs(self) -> bool:
        return self._protocol.on == "loader"

    @property
    def has_set_epoch(self) -> bool:
        return bool(self._epoch_setters())

    @property
    def restarts(self) -> int:
        return self.loaded.restarts + 1 if self.loaded else 0

    def declared_length(self) -> int | None:
        with calling("len()"), contextlib.suppress(Exception):
            return len(self.built)
        return None

    def dataset_size(self) -> int:
        """Return the length of the loader's map-style dataset, or 0 if it has no such dataset."""
        dataset = checkpoint_protocols.attribute(self.built, "dataset")
        if (
            hasattr(dataset, "__getitems__")
            or not hasattr(dataset, "__iter__")
            or isinstance(dataset, Sequence)
        ):
            with calling("len(loader.dataset)"), contextlib.suppress(Exception):
                return len(dataset)
        return 0

    def length(self, name: str) -> Event | None:
        """Set the epoch, and record `len()` as an event's count. Return None without `len()`."""
        self._set_epoch()
        fields = {"name": self._recorder.name(name), **self._who}
        with self._recorder.call("len()", f"len({self._name})", **fields) as event:
            try:
                event.count = len(self.built)
            except (TypeError, NotImplementedError):
                return None
        return event

    def open(self) -> Self:
        """Begin the current pass, if it has not begun."""
        if self._iterator is None:
            if not checkpoint_protocols.is_iterable(self.built):
                kind = type(self.built).__name__
                raise CannotJudge(f"the factory returned a {kind}, which is not iterable.")
            self._set_epoch()
            self._iter()
        # The global generators are restored last, because `iter()` may draw from them.
        self._restore_generators()
        return self

    def take(self, count: int, name: str = "") -> Event:
        """Read up to `count` elements of the current pass, and keep them if `name` is given."""
        fields = {"name": name and self._recorder.name(name), "epoch": self.epoch, **self._who}
        if self.ended:
            return self._recorder.note("[]" if name else "", "take", ended=True, **fields)
        self.open()
        if self.loaded and self.drops_all:
            self._recorder.take(self._iterator, count, self._iterator_name, None, **self._who)
        if self.drops_one and count:
            self.drops_one = False
            self.drops_one = not self.take(1).count
            return self.take(count, name)
        keep = self._keep if name else None
        code = self._iterator_name
        if not hasattr(self._iterator, "__iter__"):
            code = f"map(next, itertools.repeat({code}))"
        taken = self._recorder.take(self._iterator, count, code, keep, **fields)
        self.ended = taken.ended
        self._yielded += taken.count
        if name:
            self.takes.append(taken)
        return taken

    def flow(self, count: int, name: str = "") -> Event:
        """Read up to `count` elements as a training loop would, going on into later epochs."""
        if not self.has_epochs:
            return self.take(count, name)
        recorder, events = self._recorder, self._recorder.history.events
        if not self.is_flowing:
            if self.ended:
                self.epoch_ends.append(self._yielded)
                self.next_epoch()
            self.open()
            setters = [self._name + path for path in self._epoch_setters()]
            arguments = ", ".join([self._name, "iterator", str(self.epoch), *setters])
            recorder.note(f"iterator = epochs({arguments})", **self._who)
        code = f"{'take' if name else 'skip'}(iterator, {count})"
        name = recorder.name(name) if name else ""
        # One event stands for all passes, since a fix may change where the passes end.
        whole, start = recorder.note(code, "take", name=name, **self._who), len(events)
        try:
            while whole.count < count and not (whole.ended or recorder.raised):
                if self.ended:
                    self.epoch_ends.append(self._yielded)
                    self._empty_passes += 1
                    self.next_epoch()
                part = self.take(count - whole.count, name and "part")
                whole.elements += part.elements
                whole.count += part.count
                if part.count:
                    self._empty_passes = 0
                whole.ended = self.ended and self._empty_passes >= EMPTY_PASSES
        finally:
            del events[start:]
            self.is_flowing = True
        return whole

    def drop_pass(self) -> None:
        """Drop the current iterator, as a trainer does when it leaves its loop."""
        if self._iterator is not None:
            with self._recorder.call("dropping the old iterator", "del iterator", **self._who):
                self._iterator = None

    def leave_epoch(self) -> None:
        self.drop_pass()
        self.next_epoch()
        self.is_flowing = False

    def next_epoch(self) -> Self:
        self.epoch += 1
        self.ended, self._iterator, self.takes = False, None, []
        return self

    def save(self, *, copied: bool = True) -> State:
        """Return the loader's state. By default it is copied at once, as a file would keep it."""
        recorder, (on, method, _), value = self._recorder, self._protocol, None
        holder, variable = self._holder()
        code = f"write_checkpoint({variable})" if on == "tf.data" else f"{variable}.{method}()"
        name = recorder.name("state")
        with recorder.call(f"{method}()", code, "save", name=name, **self._who):
            is_tf = on == "tf.data"
            value = (
                checkpoint_protocols.write_checkpoint(holder)
                if is_tf
                else getattr(holder, method)()
            )
        saved = self._generators
        if self.saves_generators and not saved:
            saved = GlobalGenerators.capture(), recorder.name("generators")
            recorder.note("GlobalGenerators.capture()", name=saved[1], **self._who)
        state = State(value, name, self.epoch, saved, self.restarts, self.trainer)
        return state.through(recorder, "copy", **self._who) if copied else state

    def load(self, state: State) -> Self:
        recorder, (on, _, method) = self._recorder, self._protocol
        # The old iterator goes first, so that a generator's `finally` cannot undo the load.
        if self.has_epochs:
            self.drop_pass()
        self.loaded, self.epoch, self.ended = state, state.epoch, False
        self._generators, self.takes = state.generators, []
        self.is_flowing, self._empty_passes = False, 0
        if not self.trainer.loads_before_set_epoch:
            self._set_epoch()
        holder, variable = self._holder()
        code = f"{variable}.{method}({state.name})"
        code = f"read_checkpoint({variable}, {state.name})" if on == "tf.data" else code
        with recorder.call(f"{method}()", code, "load", source=state.name, **self._who):
            if on == "tf.data" and not self.ignores_loads:
                checkpoint_protocols.read_checkpoint(holder, state.value)
            elif not self.ignores_loads:
                getattr(holder, method)(state.value)
        if self.trainer.restores_generators:
            self._restore_generators()
        return self

    def close(self) -> None:
        """Stop the loader's workers and threads, by its own methods or else by dropping it."""
        with calling("shutting the pipeline down", judged=False):
            parts = [*{id(each): each for each in (self._iterator, self.built)}.values()]
            self._iterator = self.built = None
            while parts:
                # Without `_shutdown_workers`, torch's workers would take seconds to end.
                for name in ("close", "shutdown", "_shutdown_workers"):
                    if checkpoint_protocols.attribute(parts[0], name) is not None:
                        with contextlib.suppress(Exception):
                            getattr(parts[0], name)()
                del parts[0]

    def _holder(self) -> tuple[Any, str]:
        return (
            (self.built, self._name) if self.has_epochs else (self._iterator, self._iterator_name)
        )

    def _iter(self) -> None:
        self._iterator = iter(())
        with self._recorder.call("iter()", f"iterator = iter({self._name})", **self._who):
            self._iterator = iter(self.built)

    def _epoch_setters(self) -> dict[str, Any]:
        paths = self.trainer.sets_epoch_on if self.has_epochs else ()
        return checkpoint_protocols.epoch_setters(self.built, paths)

    def _set_epoch(self) -> None:
        for path, holder in self._epoch_setters().items():
            code = f"{self._name}{path}.set_epoch({self.epoch})"
            with self._recorder.call("set_epoch()", code, epoch=self.epoch, **self._who):
                holder.set_epoch(self.epoch)

    def _restore_generators(self) -> None:
        if self._generators:
            self._recorder.note(f"{self._generators[1]}.restore()", **self._who)
            self._generators[0].restore()
            self._generators = None
