"""An example of a contract that lives outside feedcheck, with one correct and two faulty subjects.

feedcheck certify examples/batching_contract.py:contract examples/batching_contract.py:batches
"""

from collections.abc import Iterator
from dataclasses import dataclass

from hypothesis import strategies as st

from feedcheck.core import Cases, Contract, Subject, Violation, calling, law
from feedcheck.toolkit import require_same_stream


@dataclass
class Batching:
    records: list[int]
    size: int


BATCHINGS: Cases[Subject[None], Batching] = Cases(
    strategy=lambda _: st.builds(
        Batching, st.lists(st.integers(0, 99), unique=True), st.integers(1, 5)
    ),
    boundary=lambda _: [Batching([], 1), Batching([1], 2)],
)


def _batches(subject: Subject[None], case: Batching) -> list[list[int]]:
    with calling("the subject"):
        return [list(batch) for batch in subject.target(list(case.records), case.size)]


@law("batching.whole", BATCHINGS)
def whole(subject: Subject[None], case: Batching) -> None:
    """The batches, joined in order, are exactly the records."""
    joined = [record for batch in _batches(subject, case) for record in batch]
    require_same_stream(case.records, joined)


@law("batching.full", BATCHINGS, needs=["batching.whole"])
def full(subject: Subject[None], case: Batching) -> None:
    """Every batch but the last has the size that was asked for."""
    sizes = [len(batch) for batch in _batches(subject, case)]
    if any(size != case.size for size in sizes[:-1]):
        raise Violation("changed", "a batch has another size", [f"sizes: {sizes}"])


contract = Contract("batching", "Batching keeps every record.", [whole, full])


def batches(records: list[int], size: int) -> Iterator[list[int]]:
    return (records[start : start + size] for start in range(0, len(records), size))


def full_batches_only(records: list[int], size: int) -> Iterator[list[int]]:
    return (batch for batch in batches(records, size) if len(batch) == size)


def singles(records: list[int], size: int) -> Iterator[list[int]]:
    return batches(records, 1)
