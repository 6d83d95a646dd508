"""The laws of `partition`."""

from collections import Counter

from msgspec.structs import replace

from feedcheck.core import Host, law
from feedcheck.core.phrases import counted
from feedcheck.suites.partition.cases import Options, Split
from feedcheck.suites.partition.first_lap import shared_in_first_lap
from feedcheck.suites.partition.laps import runs_in
from feedcheck.suites.partition.reading import read_ids
from feedcheck.suites.partition.replicas import one_of_each_group, replicas_hints
from feedcheck.suites.partition.search import RESTARTS, SPLITS, SPLITS_IN_PROCESSES
from feedcheck.suites.partition.shared_checkpoint import resume_from_one_checkpoint
from feedcheck.suites.partition.subject import Partitioned
from feedcheck.suites.resume.features import program_of
from feedcheck.suites.resume.judging import judge_cut
from feedcheck.suites.resume.laws import EXACT
from feedcheck.toolkit import (
    Anomaly,
    Event,
    NothingCompared,
    each_record_once,
    elements_of,
    ids_in,
    literal,
    same_steps,
)
from feedcheck.toolkit.frozen_elements import Id
from feedcheck.toolkit.id_checks import (
    exit_if_lost,
    exit_if_repeated,
    own_data_hints,
    repeat_hints,
    require_one_id_field,
    require_only_padding,
    strangers_in,
    widest_step,
)
from feedcheck.toolkit.rank_runtimes import runtime_host
from feedcheck.toolkit.records import other_records
from feedcheck.toolkit.script_helpers import exit_if

_ANY_NUMBER = float("inf")
_IF_DROPPED = (
    "If the tail is dropped on purpose, --set remainder=drop. Up to a step of records may then be "
    "missing from each epoch, which skews an evaluation."
)
_IF_PADDED = (
    "If the last step is padded on purpose, --set remainder=pad. Up to a step of records may then "
    "count twice, which skews an evaluation: there, cut the padding off instead."
)
_IF_UNEVEN = (
    "If ranks never wait for each other, or your loop copes with one that ends early, --set "
    "balance=off. Otherwise the job hangs, or the longer ranks' last batches are never used."
)


def hosts(options: Options) -> list[Host]:
    return [runtime_host(options.runtime)]


@law("partition.cover", SPLITS, hosts=hosts, main=True)
def cover(subject: Partitioned, case: Split) -> None:
    """Every record reaches some rank."""
    _require_cover(subject, case, subject.read(case))


@law("partition.disjoint", SPLITS, hosts=hosts, main=True)
def disjoint(subject: Partitioned, case: Split) -> None:
    """No record is seen twice, across ranks or loader workers."""
    _require_disjoint(subject, case, subject.read(case))


@law("partition.balance", SPLITS, hosts=hosts)
def balance(subject: Partitioned, case: Split) -> None:
    """Ranks take the same number of steps: unequal steps hang a collective."""
    takes, slack = subject.read(case), subject.options.spare_steps
    subject.recorder.note(f"[{', '.join(f'len({take.name})' for take in takes)}]", name="steps")
    check = exit_if(f"max(steps) - min(steps) > {slack}", "steps by rank: {steps}")
    anomaly = same_steps(takes, slack)
    if anomaly and subject.options.balance == "auto":
        anomaly.details.append(_IF_UNEVEN)
    subject.recorder.require(anomaly, check)
    if subject.options.balance == "auto" and same_steps(takes) and not subject.sabotaged:
        subject.note(
            "balance",
            "some ranks take one step more than others, which hangs a loop that has a collective "
            "in every step. To have that fail, --set balance=equal",
        )


@law(
    "partition.process",
    SPLITS_IN_PROCESSES,
    needs=["partition.cover", "partition.disjoint"],
    hosts=hosts,
)
def process(subject: Partitioned, case: Split) -> None:
    """Cover and disjointness hold across interpreters with different hash and global seeds."""
    takes = subject.read(case, apart=True)
    _require_cover(subject, case, takes)
    _require_disjoint(subject, case, takes)


@law("partition.resume", RESTARTS, hosts=hosts)
def resume(subject: Partitioned, case: Split) -> None:
    """Every rank that is saved at one step and restored yields exactly the rest of its share."""
    program = program_of(subject, EXACT, case)
    if subject.options.habits.keeps == "all" or not case.opened:
        subject.on_every_rank(case, judge_cut, program)
    else:
        resume_from_one_checkpoint(subject, case, program)


def _require_cover(subject: Partitioned, case: Split, takes: list[Event]) -> None:
    options, width, records = subject.options, widest_step(takes), subject.records_of(case, takes)
    drops = options.remainder == "drop"
    if drops and not width:
        width = subject.usual_width(case)
    step = width * case.world_size
    # If no number of records gives a step, the size of a step is unknown, and all may be dropped.
    may_lose = (step * options.tail or len(records) + 1) - 1 if drops else 0
    # A single rank may yield padding ids, which a job of several ranks need not yield.
    may_lose += len(records) - len(case.records or records)
    if anomaly := each_record_once(takes, records, may_lose, _ANY_NUMBER):
        if drops:
            anomaly.details.append(
                f"With remainder=drop and tail={options.tail}, {may_lose} may be dropped."
            )
        elif not each_record_once(takes, records, max(step, case.world_size) - 1):
            anomaly.details.append(_IF_DROPPED)
            anomaly.cause = "tail"
        if strangers := strangers_in(takes, records, options.padding):
            anomaly.details.append(f"These ids came too, but are not records: {strangers[:8]}")
    note_seen(subject, case, records, takes)
    require(subject, case, takes, anomaly, exit_if_lost(may_lose))
    require_only_padding(subject, takes, records, lambda: _strangers_elsewhere(subject, case))


def _strangers_elsewhere(subject: Partitioned, case: Split) -> list[Id]:
    if not case.records:
        return []
    other = replace(case, records=other_records(case.records))
    takes = subject.aside(other, read_ids)
    return strangers_in(takes, subject.records_of(other, takes), subject.options.padding)


def _require_disjoint(subject: Partitioned, case: Split, takes: list[Event]) -> None:
    takes = one_of_each_group(subject, takes)
    options, records = subject.options, subject.records_of(case, takes)
    step = (widest_step(takes) * case.world_size or 1) * options.tail
    # Padding may look like a record, as 0 does.
    own = [each for each in records if not options.is_padding(each)]
    if options.endless:
        _require_disjoint_laps(subject, case, own, takes, step)
        return
    fills = -len(records) % step
    allowed = 0
    if options.remainder == "pad":
        allowed = max(fills, _repeats_in_last_steps(takes, own, options.tail, step))
    if anomaly := each_record_once(takes, own, _ANY_NUMBER, allowed):
        if options.replicas == 1 and (hints := replicas_hints(subject, case)):
            anomaly.details += hints
            anomaly.cause = "same-stream"
        elif options.remainder == "pad":
            anomaly.details.append(
                f"With remainder=pad, {allowed} may repeat to fill the last step."
            )
        elif not each_record_once(takes, records, 0, fills):
            anomaly.details.append(_IF_PADDED)
            anomaly.cause = "tail"
    note_seen(subject, case, own, takes)
    require(subject, case, takes, anomaly, exit_if_repeated(allowed))


def _repeats_in_last_steps(takes: list[Event], records: list[Id], tail: int, step: int) -> int:
    """Count the repeats in each rank's last steps, since some loaders pad more than they must."""
    wanted = Counter(records)
    seen = Counter(each for each in ids_in(elements_of(takes)) if each in wanted)
    last = Counter(ids_in([element for take in takes for element in take.elements[-tail:]]))
    return min(((seen - wanted) & last).total(), step - 1)


def _require_disjoint_laps(
    subject: Partitioned, case: Split, records: list[Id], takes: list[Event], step: int
) -> None:
    wanted = {*records}
    if len(wanted) < step and not subject.rehearsal:
        raise NothingCompared("the first lap ends within the first step")
    streams = [[each for each in runs_in(take) if each in wanted] for take in takes]
    anomaly = None
    if shared := shared_in_first_lap(streams, step - 1):
        summary = (
            f"{counted(len({*shared}), 'record')} or more reached a second rank in the first lap"
        )
        anomaly = Anomaly("repeated", summary, records=dict.fromkeys(shared, "repeated"))
        if subject.options.replicas == 1:
            anomaly.details += replicas_hints(subject, case)
    note_seen(subject, case, records, takes)
    runs = "[n for n, _ in itertools.groupby(itertools.chain(*rank)) if n in wanted]"
    subject.recorder.note(f"[{runs} for rank in [{', '.join(t.name for t in takes)}]]", name="laps")
    check = exit_if(f"both := shared_in_first_lap(laps, {step - 1})", "on two ranks: {both}")
    require(subject, case, takes, anomaly, check)


def note_seen(subject: Partitioned, case: Split, records: list[Id], takes: list[Event]) -> None:
    """Give the standalone script its counters `wanted` and `seen`."""
    steps = " + ".join(take.name for take in takes)
    truth = "records" if records == case.records else literal(records)
    subject.recorder.note(f"collections.Counter({truth})", name="wanted")
    subject.recorder.note(f"collections.Counter(itertools.chain(*{steps}))", name="seen")


def require(
    subject: Partitioned, case: Split, takes: list[Event], anomaly: Anomaly | None, check: str
) -> None:
    """Raise a violation for the anomaly, if any, with hints on options that would excuse it."""
    if anomaly and not subject.sabotaged:
        if not subject.options.id_field:
            require_one_id_field(takes, case.records or (), anomaly)
        anomaly.details += _hints(subject, case, takes, anomaly)
    subject.recorder.require(anomaly, check)


def _hints(subject: Partitioned, case: Split, takes: list[Event], anomaly: Anomaly) -> list[str]:
    if subject.trial.law == "partition.rescale":
        return []
    if case.records is None:
        return own_data_hints(anomaly, case.params)
    return [] if subject.options.endless else repeat_hints(takes, anomaly, {*case.records})
