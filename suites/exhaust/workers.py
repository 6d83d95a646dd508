"""Exhaustion across two MultiWorkerMirroredStrategy workers, whose data may end apart."""

from collections.abc import Sequence
from typing import Annotated, Any

from hypothesis import strategies as st
from msgspec import Meta, Struct

from feedcheck.core import Cases, Host, Skip, calling, law
from feedcheck.core.addresses import load
from feedcheck.core.process_group import require_address
from feedcheck.reference import exhaust as model
from feedcheck.suites.common.streams import require_same_stream
from feedcheck.suites.exhaust.draining import joined
from feedcheck.suites.exhaust.subject import Options, Pass, Reader
from feedcheck.toolkit import runtimes

Rows = Annotated[int, Meta(ge=0, le=99)]


class Shards(Struct, frozen=True, forbid_unknown_fields=True):
    rows_by_worker: tuple[Rows, Rows]
    batch: Annotated[int, Meta(ge=1)]

    def ids(self, worker: int) -> range:
        return range(100 * worker + 1, 100 * worker + 1 + self.rows_by_worker[worker])


_SHARDS: Cases[Reader, Shards] = Cases(
    lambda _: st.builds(Shards, st.tuples(st.integers(0, 9), st.integers(0, 9)), st.integers(1, 3)),
    lambda _: [Shards(rows, 2) for rows in [(1, 3), (3, 1), (2, 2), (0, 1), (0, 0)]],
    whole_boundary=True,
)


def _hosts(options: Options) -> Sequence[Host]:
    return [runtimes.runtime_host(options.runtime)]


@law("exhaust.workers", _SHARDS, hosts=_hosts)
def workers(subject: Reader, case: Shards) -> None:
    """Two workers end together: the one whose data ends first gets empty batches until then."""
    if subject.options.runtime == "none":
        raise Skip("this law needs two worker processes: --set runtime=tensorflow")
    batches = [model.batched(list(case.ids(worker)), case.batch, False) for worker in range(2)]
    steps = max(map(len, batches))
    ranks = runtimes.ranks_for(subject.trial, "tensorflow", 2)
    call = (require_address(subject.trial), case, steps)
    for own, got in zip(
        batches, ranks.each(subject.trial.timeout, _drain, [call] * 2), strict=True
    ):
        require_same_stream([*own, *[[]] * (steps - len(own))], got)


def _drain(address: str, case: Shards, steps: int) -> list[Any]:
    import tensorflow as tf

    def own_data(context: Any) -> Any:
        ids = case.ids(context.input_pipeline_id)
        options = tf.data.Options()
        options.autotune.enabled = False  # see PRELUDE in cases.py
        return tf.data.Dataset.range(ids.start, ids.stop).batch(case.batch).with_options(options)

    strategy = tf.distribute.get_strategy()
    with calling("distributing the dataset", judged=False):
        distributed = strategy.distribute_datasets_from_function(own_data)
    reading = Pass(load(address), strategy, distributed)
    got = joined(reading.steps(steps + 2))
    # A worker that stopped early has shown its fault, and need not leave the other waiting.
    with calling("taking the remaining steps"):
        for _ in range(steps - len(got)):
            reading.iterator.get_next_as_optional()
    return got
