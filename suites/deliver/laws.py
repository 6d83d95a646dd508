"""The laws of `deliver`. The oracle is what a twin of the source yields by itself."""

import itertools
import numbers
from typing import Any

from feedcheck.core import CannotJudge, SetAside, Skip, Violation, calling, law
from feedcheck.suites.deliver.cases import Source
from feedcheck.suites.deliver.options import adapter_hosts, trainer_hosts
from feedcheck.suites.deliver.strategies import sources
from feedcheck.suites.deliver.subject import DataAdapter

_ABSENT = object()


def _rows(batches: list[list[Any]]) -> list[Any]:
    return list(itertools.chain(*batches))


def _require_whole(subject: DataAdapter, source: Source, got: list[list[Any]]) -> None:
    expected = subject.own_batches(source)
    if subject.chooses_batches(source):
        expected, got = _rows(expected), _rows(got)
    subject.require_same(source, expected, got)


def _require_in_each_epoch(subject: DataAdapter, source: Source, expected: list[Any]) -> None:
    found = subject.run_keras(source)
    for number in range(subject.epochs_for(source)):
        try:
            subject.require_same(source, expected, _rows(found[number : number + 1]))
        except Violation as violation:
            violation.evidence.details.append(f"in pass {number + 1} over the source")
            raise


@law("deliver.batches", sources(), hosts=adapter_hosts)
def batches(subject: DataAdapter, source: Source) -> None:
    """The adapter yields exactly the source's batches, a short last one included."""
    _require_whole(subject, source, subject.epoch(source, subject.adapt(source)))


@law("deliver.num-batches", sources(), hosts=adapter_hosts)
def num_batches(subject: DataAdapter, source: Source) -> None:
    """`num_batches` is None, or exactly the number of batches in an epoch."""
    adapted = subject.adapt(source)
    with calling("num_batches"):
        claimed: Any = getattr(adapted, "num_batches", _ABSENT)
    if claimed is _ABSENT:
        raise SetAside("what the subject returns has no num_batches")
    if claimed is None:
        return
    if isinstance(claimed, bool) or not isinstance(claimed, numbers.Integral):
        raise CannotJudge(f"num_batches is a {type(claimed).__name__}: it must be an int or None.")
    is_free = subject.chooses_batches(source)
    actual = len(subject.epoch(source, adapted) if is_free else subject.own_batches(source))
    if int(claimed) != actual:
        raise Violation("miscounted", f"num_batches is {claimed}, but an epoch has {actual}")


@law(
    "deliver.epochs",
    sources(wanted=lambda source: source.kind != "generator"),
    needs=["deliver.batches"],
    hosts=adapter_hosts,
)
def epochs(subject: DataAdapter, source: Source) -> None:
    """A second epoch is whole, and so is a third."""
    if not subject.options.reiterable:
        raise Skip("option reiterable is false")
    adapted = subject.adapt(source)
    subject.epoch(source, adapted)
    for _ in range(2):
        _require_whole(subject, source, subject.epoch(source, adapted))


@law("deliver.fit", sources(with_model=True), hosts=trainer_hosts)
def fit(subject: DataAdapter, source: Source) -> None:
    """Keras's `fit` trains on each row once in each epoch."""
    _require_in_each_epoch(subject, source, sorted(_rows(subject.own_batches(source))))


@law("deliver.evaluate", sources(with_model=True), hosts=trainer_hosts)
def evaluate(subject: DataAdapter, source: Source) -> None:
    """Keras's `evaluate` scores each row once in each call."""
    _require_in_each_epoch(subject, source, sorted(_rows(subject.own_batches(source))))


@law("deliver.predict", sources(with_model=True), hosts=trainer_hosts)
def predict(subject: DataAdapter, source: Source) -> None:
    """Keras's `predict` returns each row once, in the source's order."""
    _require_in_each_epoch(subject, source, _rows(subject.own_batches(source)))
