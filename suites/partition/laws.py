"""The laws of `partition`."""

from collections.abc import Sequence

from feedcheck.core import CannotJudge, Host, law
from feedcheck.suites.partition import strategies
from feedcheck.suites.partition.cases import Options, Split
from feedcheck.suites.partition.strategies import splits
from feedcheck.suites.partition.subject import INTERPRETERS, Partitioned, widest_step
from feedcheck.suites.resume.laws import resumes_exactly
from feedcheck.toolkit import (
    Anomaly,
    Event,
    each_record_once,
    elements_of,
    fields_in,
    runtime_host,
    same_steps,
)

_ANY_NUMBER = float("inf")


def hosts(options: Options) -> list[Host]:
    return [runtime_host(options.runtime)]


@law("partition.cover", splits(), hosts=hosts)
def cover(subject: Partitioned, case: Split) -> None:
    """Every record reaches some rank."""
    _require_cover(subject, case, subject.read(case))


@law("partition.disjoint", splits(), hosts=hosts)
def disjoint(subject: Partitioned, case: Split) -> None:
    """No record is seen twice, across ranks or loader workers."""
    _require_disjoint(subject, case, subject.read(case))


@law("partition.balance", splits(), hosts=hosts)
def balance(subject: Partitioned, case: Split) -> None:
    """Ranks take the same number of steps: unequal steps hang a collective."""
    takes, slack = subject.read(case), int(subject.options.balance == "within-one")
    subject.recorder.note(f"[{', '.join(f'len({take.name})' for take in takes)}]", name="steps")
    check = f'if max(steps) - min(steps) > {slack}:\n    sys.exit(f"steps by rank: {{steps}}")'
    subject.recorder.require(same_steps(takes, slack), check)


@law(
    "partition.process",
    splits(most_ranks=INTERPRETERS, every_pair=False),
    needs=["partition.cover", "partition.disjoint"],
    hosts=hosts,
)
def process(subject: Partitioned, case: Split) -> None:
    """Cover and disjointness hold across interpreters with different hash and global seeds."""
    takes = subject.read(case, apart=True)
    _require_cover(subject, case, takes)
    _require_disjoint(subject, case, takes)


@law("partition.resume", strategies.RESTARTS, hosts=hosts)
def resume(subject: Partitioned, case: Split) -> None:
    """Every rank that is saved at one step and restored yields exactly the rest of its share."""
    subject.on_every_rank(case, resumes_exactly, case)


def _require_cover(subject: Partitioned, case: Split, takes: Sequence[Event]) -> None:
    options, width = subject.options, widest_step(takes)
    drops = options.remainder == "drop"
    step = (width or (drops and subject.usual_width(case))) * case.world_size
    # With no step on any records, there is no telling how many records one would take.
    may_lose = (step * options.tail or len(case.records) + 1) - 1 if drops else 0
    if anomaly := each_record_once(takes, case.records, may_lose, _ANY_NUMBER):
        if drops:
            anomaly.details.append(
                f"With remainder=drop and tail={options.tail}, {may_lose} may go."
            )
        elif not each_record_once(takes, case.records, max(step, case.world_size) - 1):
            anomaly.details.append("If the tail is dropped on purpose, --set remainder=drop.")
        integers = set[int]().union(*fields_in(elements_of(takes)).values())
        if strangers := sorted(integers - set(case.records)):
            anomaly.details.append(f"These integers came too, but are no records: {strangers[:8]}")
    lost = "sorted(set(records) - set(seen))"
    check = f'if len(lost := {lost}) > {may_lose}:\n    sys.exit(f"no rank read {{lost}}")'
    _require(subject, case, takes, anomaly, check)


def _require_disjoint(subject: Partitioned, case: Split, takes: Sequence[Event]) -> None:
    pads = subject.options.remainder == "pad"
    step = widest_step(takes) * case.world_size
    padding = -len(case.records) % (step * subject.options.tail or 1)
    if anomaly := each_record_once(takes, case.records, _ANY_NUMBER, padding * pads):
        if pads:
            anomaly.details.append(
                f"With remainder=pad, {padding} may repeat to fill the last step."
            )
        elif not each_record_once(takes, case.records, 0, padding):
            anomaly.details.append("If the last step is padded on purpose, --set remainder=pad.")
    surplus = f"len(seen) - len(set(seen)) > {padding * pads}"
    check = f'if {surplus}:\n    sys.exit(f"records are repeated: {{sorted(seen)}}")'
    _require(subject, case, takes, anomaly, check)


def _require(
    subject: Partitioned, case: Split, takes: Sequence[Event], anomaly: Anomaly | None, check: str
) -> None:
    """Labels among the integers would be taken for records, so ask rather than accuse."""
    if anomaly and not (subject.options.id_field or subject.sabotaged):
        fields = fields_in(elements_of(takes))
        named = [path for path in fields if not path.replace(".", "").isdigit()]
        # The positions of a tuple may be a batch, but not if one of them has every record.
        whole = len(case.records) > 1 and any(ids >= {*case.records} for ids in fields.values())
        fix = "Name the one that holds the record with --set id_field=PATH."
        if len(fields) > 1 and (len(named) > 1 or whole):
            shown = ", ".join(sorted(fields)[:6])
            raise CannotJudge(f"elements have integers in several fields ({shown}). {fix}")
        if len(fields) > 1:
            anomaly.details.append(f"Every position of each tuple was taken for a record. {fix}")
    steps = " + ".join(take.name for take in takes)
    subject.recorder.note(f"[n for step in {steps} for n in step if n in records]", name="seen")
    subject.recorder.require(anomaly, check)
