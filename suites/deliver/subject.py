"""Gives real sources to the adapter under test, and reads its batches or runs Keras on them."""

import contextlib
import functools
import gc
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Skip, Violation, calling
from feedcheck.core.subject import signature_of
from feedcheck.suites.common import tf_distribute
from feedcheck.suites.deliver import batch_sources, plain_batches, training
from feedcheck.suites.deliver.cases import Source
from feedcheck.suites.deliver.options import NEEDS, TENSORFLOW_KINDS, Options, adapter_hosts
from feedcheck.suites.deliver.plain_batches import one_epoch, rows_of
from feedcheck.toolkit import Equality, Event, RecordedSubject, Recorder, missing

# This maps each end-to-end law to the function that calls Keras for it.
_RUNS = {
    "deliver.fit": training.rows_fitted,
    "deliver.evaluate": training.rows_evaluated,
    "deliver.predict": training.rows_predicted,
}


_CONTROLS = {
    "deliver.weights": "the adapter was given a source without its weights",
    "deliver.num-batches": "num_batches was made one too high",
}


class DataAdapter(RecordedSubject[Options]):
    def prepare(self) -> None:
        self.require_arguments("source")
        self.control = _CONTROLS.get(self.trial.law, "the source was given one batch too many")
        # This is true once the adapter has yielded a batch in the current case.
        self.has_yielded = False
        self._end_to_end = self.trial.law in _RUNS
        self._backend = self._start_keras() if self._end_to_end else self._likely_backend()
        self._available = self.options.available
        self._shares_sources = self.trial.host and len(adapter_hosts(self.options)) > 1
        self._missing_source = None
        if absent := [kind for kind in self.options.declared if kind not in self._available]:
            reason = f"these sources were not tried: {', '.join(absent)}. "
            reason += str(missing(NEEDS[absent[0]]))
            if not self._available:
                raise Skip(reason, unavailable=True)
            self.note("sources", reason)
            self._missing_source = None if self.options.sources == "installed" else reason
        if self.takes(Source("distributed", 1, 1)):
            # The logical devices must be set up before any source starts TensorFlow's runtime.
            tf_distribute.tensorflow_for(self.trial)

    def _start_keras(self) -> str:
        if self.options.end_to_end == "off":
            raise Skip("Keras is run only with --set end_to_end=result or end_to_end=source")
        if reason := missing(["keras", *filter(None, [self.trial.host])]):
            raise Skip(reason, unavailable=True)
        with calling("importing keras", judged=False):
            import keras
        backend = str(keras.backend.backend())
        if self.trial.host not in (None, backend):
            raise Skip(f"the subject set Keras's backend to {backend}. Name it in option backends")
        if self.options.end_to_end == "source":
            self.note(
                "end to end", "Keras was given each source itself, so it used its own adapter"
            )
        return backend

    def _likely_backend(self) -> str | None:
        keras = sys.modules.get("keras")
        return str(keras.backend.backend()) if keras else self.trial.host

    def takes(self, source: Source) -> bool:
        """Return whether this source is tried in this process."""
        # Forked DataLoader workers die at random under the TensorFlow backend.
        if source.kind not in self._available or (source.forks and self._backend == "tensorflow"):
            return False
        if self._end_to_end:
            return source.kind != "distributed" or self._backend == "tensorflow"
        on_tensorflow = self.trial.host == "tensorflow"
        return not self._shares_sources or (source.kind in TENSORFLOW_KINDS) == on_tensorflow

    def recorder_for(self, case: Source) -> Recorder:
        return Recorder(Equality(range(1, case.rows + 1)), rehearsal=self.rehearsal)

    def run(self, check: Callable[[Any, Any], None], case: Source) -> None:
        if reason := missing(NEEDS[case.kind]):
            raise Skip(reason, unavailable=True)
        self.recorder.note("\n".join(self.describe(case)))
        self.has_yielded = False
        with _collecting_afterwards():
            check(self, case)
        if self._missing_source:
            raise SetAside(self._missing_source, skips_law=True, unavailable=True)

    @property
    def takes_batch_size(self) -> bool:
        with contextlib.suppress(ValueError):
            return "batch_size" in signature_of(self.target).parameters
        return False

    def chooses_batches(self, source: Source) -> bool:
        """Return whether the adapter picks the batch size, as for arrays with no `batch_size`."""
        return source.kind == "arrays" and not self.takes_batch_size

    def _strategy(self, source: Source) -> Any:
        if source.kind != "distributed":
            return None
        # This call only checks that there are enough devices for the replicas.
        tf_distribute.strategy(self.trial, "mirrored", source.replicas)
        return _strategy_of(source.strategy_code())

    def _build(self, source: Source) -> Any:
        with calling("building the source", judged=False):
            return eval(source.code(), {**vars(batch_sources), "strategy": self._strategy(source)})

    def _build_input(self, source: Source) -> Any:
        """Build the source for the adapter or for Keras. The control builds a wrong one."""
        if self.sabotaged and source.weighted:
            source = replace(source, weighted=False)
        elif self.sabotaged and self.trial.law != "deliver.num-batches":
            source = replace(source, rows=source.rows + source.batch)
        return self._build(source)

    def own_batches(self, source: Source) -> list[list[Any]]:
        """Return the expected batches, from a second copy of the source without any adapter."""
        if source.kind in ("arrays", "py-dataset"):
            copy = batch_sources.generator(source.rows, source.batch, source.weighted)
        else:
            copy = self._build(source)
        with calling("iterating the source itself", judged=False):
            return [rows_of(batch, source.weighted) for batch in copy]

    def adapt(self, source: Source) -> Any:
        sized = source.kind == "arrays" and self.takes_batch_size
        built, adapted = self._build_input(source), ()
        code = f"subject(source, batch_size={source.batch})" if sized else "subject(source)"
        try:
            with self.recorder.call("fn(source)", code, name="adapted"):
                adapted = self.target(built, **({"batch_size": source.batch} if sized else {}))
        except Violation as violation:
            hint = (
                f"If the adapter does not accept {source.kind}, list what it accepts in option "
                "sources. The sources that you leave out are then not tested."
            )
            violation.evidence.details.append(hint)
            raise
        return adapted

    def epoch(self, source: Source, adapted: Any, *, by_row: bool = False) -> Event:
        """Read one epoch, as batches or as rows, and stop once it is clearly too long."""
        if not any(hasattr(adapted, n) for n in ("__iter__", "__getitem__", "get_numpy_iterator")):
            raise CannotJudge(
                f"the subject returned a {type(adapted).__name__}, which is neither an iterable "
                "of batches nor a Keras DataAdapter."
            )
        recorder, is_distributed = self.recorder, source.kind == "distributed"
        limit, life = 2 * source.rows + 1, len(recorder.history.events)
        batches = itertools.islice(one_epoch(adapted, is_distributed), limit)
        found: Iterator[Any] = (self._read(batch, source) for batch in batches)
        arguments = "adapted, is_distributed=True" if is_distributed else "adapted"
        code = f"map(rows_of, one_epoch({arguments}))"
        if source.weighted:
            code = f"(rows_of(batch, weighted=True) for batch in one_epoch({arguments}))"
        if by_row:
            found, code = (
                itertools.chain.from_iterable(found),
                f"itertools.chain.from_iterable({code})",
            )
        recorder.note("", "build", words="got", life=life)
        fields = {"name": recorder.name("got"), "life": life}
        return recorder.take(found, limit, code, recorder.freeze, "iterating the batches", **fields)

    def _read(self, batch: Any, source: Source) -> list[Any]:
        self.has_yielded = True
        with calling(f"reading a {type(batch).__name__} as a batch of arrays", judged=False):
            return rows_of(batch, source.weighted)

    def epochs_for(self, source: Source) -> int:
        is_spent = self.options.end_to_end == "result" and not self.options.reiterable
        return 1 if source.kind == "generator" or is_spent else 2

    def run_keras(self, source: Source) -> list[list[Any]]:
        """Run this law's Keras method, and return the ids that it saw in each epoch."""
        build = self.adapt if self.options.end_to_end == "result" else self._build_input
        data = build(source)
        strategy = self._strategy(source)
        scope = strategy.scope() if strategy else contextlib.nullcontext()
        with calling("making the model", judged=False), scope:
            model, seen = training.counting_model(source.built, source.steps_per_execution)
        steps = source.steps_per_execution
        made = f"counting_model(built={source.built}, steps_per_execution={steps})"
        in_scope = "with strategy.scope():\n    " if strategy else ""
        self.recorder.note(f"{in_scope}model, seen = {made}")
        given = "adapted" if self.options.end_to_end == "result" else "source"
        self.recorder.note(f"keras_arguments({given}, batch_size={source.batch})", name="data")
        arguments, found = training.keras_arguments(data, source.batch), []
        run, epochs = _RUNS[self.trial.law], self.epochs_for(source)
        method = f"model.{self.trial.law.removeprefix('deliver.')}()"
        code = f"{run.__name__}(model, seen, data, epochs={epochs})"
        with self.recorder.call(method, code, name="by_epoch"):
            found = run(model, seen, arguments, epochs)
        return found

    def facts(self, case: Source) -> dict[str, Any]:
        return {
            "backend": self._backend,
            "starts_unevenly": case.starts_unevenly,
            "wrong_len": case.sized and case.batch_count(shares=1) != case.batch_count(),
        }

    def describe(self, case: Source) -> list[str]:
        lines = [f"source = {case.code()}"]
        if case.kind == "distributed":
            lines.insert(0, f"strategy = {case.strategy_code()}")
        elif case.kind == "arrays":
            lines[0] += f"  # batch_size={case.batch}"
        if case.sized and (guess := case.batch_count(shares=1)) != case.batch_count():
            lines.append(f"# len(source) is {guess}, but its workers yield {case.batch_count()}")
        if case.starts_unevenly:
            lines.append("# the first step is split unevenly between the replicas")
        if self._end_to_end:
            model = f"{'a built' if case.built else 'an unbuilt'} model on {self._backend}"
            lines.append(f"# {model}, steps_per_execution={case.steps_per_execution}")
        return lines

    def script_needs(self, case: Source) -> dict[str, Any]:
        setup = []
        if self.trial.host:
            setup += ["import os", f"os.environ['KERAS_BACKEND'] = {self.trial.host!r}"]
        if case.kind == "distributed":
            setup += ["import tensorflow as tf", tf_distribute.split_cpu_code(case.replicas)]
        uses = [module.__name__ for module in (batch_sources, plain_batches, training)]
        return {"uses": uses, "setup": "\n\n".join(setup)}


@functools.cache
def _strategy_of(code: str) -> Any:
    import tensorflow as tf

    return eval(code, {"tf": tf})


@contextlib.contextmanager
def _collecting_afterwards() -> Iterator[None]:
    """Turn off the garbage collector during a case, and collect afterwards.

    Freeing an iterator waits for its threads. That wait never ends in a forked worker, which lacks
    those threads, or while TensorFlow holds a lock that they need.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.collect(0)
            gc.enable()
