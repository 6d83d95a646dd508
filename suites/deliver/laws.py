"""The laws of `deliver`. The expected batches come from a second copy of the source."""

import itertools
import numbers
from typing import Any

from feedcheck.core import CannotJudge, SetAside, Skip, TurnedOff, Violation, law
from feedcheck.suites.deliver.cases import Source
from feedcheck.suites.deliver.options import adapter_hosts, trainer_hosts
from feedcheck.suites.deliver.strategies import sources
from feedcheck.suites.deliver.subject import DataAdapter
from feedcheck.toolkit import Anomaly

_ABSENT = object()


def _rows(batches: list[list[Any]]) -> list[Any]:
    return list(itertools.chain(*batches))


def _require_whole(subject: DataAdapter, source: Source, adapted: Any) -> None:
    own, by_row = subject.own_batches(source), subject.chooses_batches(source)
    expected = subject.recorder.stream("expected", _rows(own) if by_row else own)
    subject.recorder.require_same([expected], [subject.epoch(source, adapted, by_row=by_row)])


def _require_in_each_epoch(subject: DataAdapter, source: Source, rows: list[Any]) -> None:
    recorder, found = subject.recorder, subject.run_keras(source)
    expected = recorder.stream("expected", rows)
    for number in range(subject.epochs_for(source)):
        seen = _rows(found[number : number + 1])
        got = recorder.stream("got", seen, f"by_epoch[{number}]")
        where, cause = f"in pass {number + 1} over the source", "later-epoch" if number else ""
        recorder.require_same([expected], [got], details=[where], cause=cause)


@law("deliver.batches", sources(), hosts=adapter_hosts, main=True)
def batches(subject: DataAdapter, source: Source) -> None:
    """The adapter yields exactly the source's batches, including a short last batch."""
    _require_whole(subject, source, subject.adapt(source))


@law("deliver.weights", sources(weighted=True), needs=["deliver.batches"], hosts=adapter_hosts)
def weights(subject: DataAdapter, source: Source) -> None:
    """Each row keeps its sample weight, unless the adapter rejects weights with an exception."""
    if not subject.options.sample_weights:
        raise TurnedOff("sample_weights=false says that the adapter drops sample weights")
    try:
        _require_whole(subject, source, subject.adapt(source))
    except Violation as violation:
        if violation.kind == "raised" and not subject.has_yielded:
            raise SetAside("the adapter raises an exception on sample weights") from violation
        violation.evidence.details.append(
            "A correct row is shown as its id, and any other row as its numbers. If the adapter "
            "drops weights on purpose, --set sample_weights=false. Lost weights then go unnoticed."
        )
        raise


@law("deliver.num-batches", sources(), hosts=adapter_hosts)
def num_batches(subject: DataAdapter, source: Source) -> None:
    """`num_batches` is None, or exactly the number of batches in an epoch."""
    recorder, adapted = subject.recorder, subject.adapt(source)
    claimed: Any = None
    with recorder.call("num_batches", "adapted.num_batches", name="claimed"):
        claimed = getattr(adapted, "num_batches", _ABSENT)
    if claimed is _ABSENT:
        raise SetAside("the adapter has no num_batches attribute")
    if isinstance(claimed, bool) or not isinstance(claimed, numbers.Integral | None):
        raise CannotJudge(f"num_batches is a {type(claimed).__name__}: it must be an int or None.")
    if subject.chooses_batches(source):
        epoch = subject.epoch(source, adapted)
    else:
        epoch = recorder.stream("batches", subject.own_batches(source))
    if subject.sabotaged:
        claimed = (claimed or epoch.count) + 1
    is_right = claimed is None or int(claimed) == epoch.count
    wrong = Anomaly("miscounted", f"num_batches is {claimed}, but an epoch has {epoch.count}")
    check = f'if claimed not in (None, len({epoch.name})):\n    sys.exit(f"claimed {{claimed}}")'
    recorder.require(None if is_right else wrong, check)


@law(
    "deliver.epochs",
    sources(wanted=lambda source: source.kind != "generator"),
    needs=["deliver.batches"],
    hosts=adapter_hosts,
)
def epochs(subject: DataAdapter, source: Source) -> None:
    """The second and the third epoch have all the source's batches too."""
    if not subject.options.reiterable:
        raise Skip("reiterable=false says that the adapter can be iterated only once")
    adapted = subject.adapt(source)
    subject.epoch(source, adapted)
    for _ in range(2):
        _require_whole(subject, source, adapted)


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
