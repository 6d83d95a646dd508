"""Ranks that read the same batches on purpose, as under tensor or context parallelism."""

from collections.abc import Sequence

from msgspec.structs import replace

from feedcheck.core import SetAside, Violation
from feedcheck.core.phrases import counted
from feedcheck.suites.partition.cases import Split
from feedcheck.suites.partition.reading import read_ids
from feedcheck.suites.partition.subject import Partitioned
from feedcheck.toolkit import Anomaly, Event, ids_in, run_of
from feedcheck.toolkit.frozen_elements import Id
from feedcheck.toolkit.script_helpers import exit_if
from feedcheck.training_log.rules import replica_groups


def one_of_each_group(subject: Partitioned, takes: Sequence[Event]) -> list[Event]:
    """Return one take for each group of replicas. Raise a violation if replicas disagree."""
    replicas = subject.options.replicas
    if replicas == 1:
        return list(takes)
    groups = replica_groups({index: _steps(take) for index, take in enumerate(takes)}, replicas)
    anomaly = None
    if groups is None:
        alike = _with_the_same_steps(takes)
        odd = next(same[0].rank for same in alike if len(same) % replicas)
        summary = f"replicas disagree: rank {odd} is in no group of {replicas}"
        ranks = ", ".join(str([take.rank for take in same]) for same in alike)
        anomaly = Anomaly("changed", summary, [f"The ranks that read the same batches: {ranks}"])
    names = ", ".join(take.name for take in takes)
    sizes = f"collections.Counter(map(str, [{names}])).values()"
    check = exit_if(f"any(size % {replicas} for size in {sizes})", "replicas disagree")
    subject.recorder.require(anomaly, check)
    # A script finds the groups anew, since they may change when the fault is fixed.
    shares = subject.recorder.name("shares")
    subject.recorder.note(f"sorted([{names}], key=str)[::{replicas}]", name=shares)
    chosen = [takes[group[0]] for group in groups] if groups else takes[::replicas]
    return [replace(take, name=f"{shares}[{index}]") for index, take in enumerate(chosen)]


def replicas_hints(subject: Partitioned, case: Split) -> list[str]:
    """Suggest option `replicas` if the ranks fall into equal groups that read the same batches."""
    if case.records is not None:  # With few records, ranks that pad read the same batches too.
        case = replace(case, records=run_of(max(len(case.records), 64 * case.world_size)))
    try:
        takes = subject.aside(case, read_ids)
    except (SetAside, Violation):
        return []
    sizes = {len(same) for same in _with_the_same_steps(takes) if same[0].count}
    if len(sizes) != 1 or (size := sizes.pop()) == 1:
        return []
    return [
        f"If {counted(size, 'rank')} read each batch on purpose, as under tensor parallelism, "
        f"--set replicas={size}. Each such group then counts once, so do not set it for ranks "
        "that average their gradients."
    ]


def _with_the_same_steps(takes: Sequence[Event]) -> list[list[Event]]:
    found: dict[tuple[tuple[Id, ...], ...], list[Event]] = {}
    for take in takes:
        found.setdefault(_steps(take), []).append(take)
    return list(found.values())


def _steps(take: Event) -> tuple[tuple[Id, ...], ...]:
    return tuple(tuple(ids_in([step])) for step in take.elements)
