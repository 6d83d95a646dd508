"""The law for two MultiWorkerMirroredStrategy workers that have different amounts of data."""

from collections.abc import Sequence
from typing import Annotated

from hypothesis import strategies as st
from msgspec import Meta, Struct

from feedcheck.core import Cases, Host, Skip, calling, law
from feedcheck.reference import exhaust as model
from feedcheck.suites.exhaust.draining import own_rows
from feedcheck.suites.exhaust.subject import Options, StepReader
from feedcheck.toolkit import Event
from feedcheck.toolkit.rank_runtimes import note_runtime, rank_environment, ranks_for, runtime_host

Rows = Annotated[int, Meta(ge=0, le=99)]


class Shards(Struct, frozen=True, forbid_unknown_fields=True):
    rows_by_worker: tuple[Rows, Rows]
    batch: Annotated[int, Meta(ge=1)]

    def ids(self, worker: int) -> range:
        return range(100 * worker + 1, 100 * worker + 1 + self.rows_by_worker[worker])


_SHARDS: Cases[StepReader, Shards] = Cases(
    lambda _: st.builds(Shards, st.tuples(st.integers(0, 9), st.integers(0, 9)), st.integers(1, 3)),
    lambda _: [Shards(rows, 2) for rows in [(1, 3), (3, 1), (2, 2), (0, 1), (0, 0)]],
    whole_boundary=True,
)


def _hosts(options: Options) -> Sequence[Host]:
    return [runtime_host(options.runtime)]


@law("exhaust.workers", _SHARDS, hosts=_hosts)
def workers(subject: StepReader, case: Shards) -> None:
    """Two workers end together, and the one that runs out of data first gets empty batches."""
    if subject.options.runtime == "none":
        raise Skip("this law needs two worker processes: --set runtime=tensorflow")
    batches = [model.batched(list(case.ids(worker)), case.batch, False) for worker in range(2)]
    steps = max(map(len, batches))
    ranks, recorder = ranks_for(subject.trial, "tensorflow", 2), subject.recorder
    note_runtime(recorder, "tensorflow", 2)
    environments = [rank_environment(rank, 2) for rank in range(2)]
    found = subject.in_processes(ranks, environments, _drain, [(case, steps, 0), (case, steps, 1)])
    for own, got in zip(batches, found, strict=True):
        expected = recorder.stream("expected", [*own, *[[]] * (steps - len(own))])
        recorder.require_same([expected], [got])


def _drain(subject: StepReader, case: Shards, steps: int, rank: int) -> Event:
    import tensorflow as tf

    recorder, ids = subject.recorder, [case.ids(worker) for worker in range(2)]
    recorder.note(f"join_tensorflow({rank}, ports, store)\nstrategy = tf.distribute.get_strategy()")
    recorder.note(f"distributed = own_rows(strategy, {ids}, {case.batch})")
    subject.strategy = tf.distribute.get_strategy()
    with calling("distributing the dataset", judged=False):
        subject.distributed = own_rows(subject.strategy, ids, case.batch)
    got = subject.start().steps("got", steps + 2, joined=True, rank=rank)
    # A worker that stopped early takes the remaining steps, so that the other does not hang.
    rest = f"for _ in range({steps} - len({got.name})):\n    iterator.get_next_as_optional()"
    with recorder.call("taking the remaining steps", rest):
        for _ in range(steps - got.count):
            subject.iterator.get_next_as_optional()
    return got
