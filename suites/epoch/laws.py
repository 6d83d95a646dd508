"""The laws about whole epochs."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, law
from feedcheck.suites.epoch import left_out, strategies
from feedcheck.suites.epoch.cases import Loading
from feedcheck.suites.epoch.strategies import loadings, needs_each_record_once
from feedcheck.suites.epoch.subject import Reiterable, Unseen
from feedcheck.toolkit import (
    Anomaly,
    Event,
    Id,
    Refused,
    each_record_once,
    exit_if,
    exit_if_lost,
    exit_if_repeated,
    ids_in,
    literal,
    other_records,
    own_data_hints,
    repeat_hints,
    require_one_id_field,
    require_only_padding,
    strangers_in,
    widest_step,
)

ONCE = ["epoch.once"]
_ANY_NUMBER = float("inf")
_IF_SKIPPED = (
    "If bad records are skipped on purpose, --set errors=skip. Records that cannot be read are "
    "then lost without an exception."
)


@law("epoch.once", loadings(applies=needs_each_record_once, many_passes=True), main=True)
def once(subject: Reiterable, case: Loading) -> None:
    """Each pass has every record exactly once, in any order."""
    loader = subject.build(case)
    takes = subject.passes(loader, case, min(case.passes, 3))
    for take in takes:
        _require_whole(subject, case, take, takes[0])
    for _ in range(3, case.passes):
        _require_whole(subject, case, subject.read_late(loader, case), takes[0])
    # The overlap excuses a record that is missing from some laps, but not from all of them.
    if subject.options.overlap and subject.options.remainder != "drop":
        left_out.require_each_record_some_time(subject, case, "lost")


@law("epoch.length", loadings(applies=strategies.needs_passes))
def length(subject: Reiterable, case: Loading) -> None:
    """len(), asked after set_epoch, is the number of elements in that pass."""
    loader = subject.build(case)
    for epoch in range(3):
        if (claimed := loader.length("claimed")) is None:
            raise subject.does_not_apply("the loader has no len()")
        take = subject.read(loader, case)
        wrong = Anomaly(
            "miscounted", f"len() is {claimed.count:,}, but epoch {epoch} has {take.count:,}"
        )
        is_right = claimed.count == take.count + subject.sabotaged
        check = exit_if(f"{claimed.name} != len({take.name})", f"len() is {{{claimed.name}}}")
        subject.recorder.require(None if is_right else wrong, check)


@law("epoch.abandon", loadings(strategies.part_way, strategies.needs_whole_passes), needs=ONCE)
def abandon(subject: Reiterable, case: Loading) -> None:
    """A pass that is dropped part-way leaves the next one whole."""
    first, loader = subject.first_pass(case), subject.build(case)
    loader.take(case.at, "dropped")
    loader.drop_pass()
    _require_whole(subject, case, subject.read(loader.next_epoch(), case), first)


@law("epoch.errors", loadings(strategies.bad_records, strategies.needs_records), needs=ONCE)
def errors(subject: Reiterable, case: Loading) -> None:
    """If the source raises at one record, the consumer gets an exception, never a short epoch."""
    recorder, healthy, records = subject.recorder, subject.first_pass(case), case.records or []
    bad = records[min(case.at, len(records) - 1)]
    with subject.folded("try:", "except Exception:  # as it should be\n    sys.exit(0)"):
        try:
            loader = subject.build(case, bad=bad)
        except Refused:
            raise SetAside("the source is read while the loader is built") from None
        with recorder.may_raise() as raised:
            take = subject.read(loader, case)
    if raised and not subject.sabotaged:
        return
    # What a healthy pass drops may go too. It may be other records, after a shuffle.
    truth = subject.truth(case, healthy)
    may_lose = len({*truth} - {*ids_in(healthy.elements)})
    take = Event("take", name="[]") if raised or subject.sabotaged else take
    if subject.options.sampling == "replacement":
        _require_as_long(subject, healthy, take, bad)
        return
    if subject.options.errors == "skip":
        is_named = all(isinstance(each, int) for each in truth)
        truth = [each for each in truth if each != bad]
        if not is_named:
            may_lose += 1
        if subject.options.remainder == "drop":
            may_lose += widest_step([healthy])
        may_lose += subject.options.overlap
    elif subject.options.overlap:  # other records may be missing from this lap by right
        if bad not in ids_in(healthy.elements):
            raise SetAside("the bad record is not in the first lap")
        truth, may_lose = [bad], 0
    anomaly = each_record_once([take], truth, may_lose, _ANY_NUMBER)
    if anomaly:
        anomaly.kind, anomaly.summary = "swallowed", f"no exception, and {anomaly.summary}"
        if subject.options.errors == "raise":
            anomaly.details.append(_IF_SKIPPED)
    elif subject.options.errors == "raise" or bad in ids_in(take.elements):
        raise SetAside("the bad record is never read")
    lost = f"lost := {{*{_spelt(truth, case)}}} - {{*sum({take.name}, [])}}"
    recorder.require(anomaly, exit_if(f"len({lost}) > {may_lose}", "no exception, and lost {lost}"))


def _require_as_long(subject: Reiterable, healthy: Event, take: Event, bad: int) -> None:
    """With replacement no record has to come, so only a pass that is too short shows a fault."""
    drawn, came = ids_in(healthy.elements), ids_in(take.elements)
    least = len(drawn) - drawn.count(bad) if subject.options.errors == "skip" else len(drawn)
    if bad not in drawn or (subject.options.errors == "raise" and len(came) >= least):
        raise SetAside("the bad record is never read")
    anomaly = None
    if len(came) < least:
        summary = f"no exception, and the pass has {len(came):,} of {len(drawn):,} records"
        details = [_IF_SKIPPED] if subject.options.errors == "raise" else []
        anomaly = Anomaly("swallowed", summary, details)
    check = exit_if(f"len(sum({take.name}, [])) < {least}", "no exception, and a short pass")
    subject.recorder.require(anomaly, check)


def _require_whole(subject: Reiterable, case: Loading, take: Event, first: Event) -> None:
    options, truth = subject.options, subject.truth(case, first, take)
    if subject.sabotaged and take is not first:
        take = replace(take, elements=take.elements[_batches_excused(subject, take) :])
    batches = widest_step([take, first]) * options.tail
    # With no batch at all, there is no telling how many records one would take.
    may_lose = (batches or _usual_batch(subject, case)) - 1 if options.remainder == "drop" else 0
    may_repeat = max(batches - 1, 0) if options.remainder == "pad" else 0
    if options.endless:
        # Laps are cut by counting, so each dropped or padded batch moves all later edges.
        shifted = (may_lose + may_repeat) * (take.epoch + 1)
        may_lose = may_repeat = shifted + options.overlap
        if options.remainder == "pad" and take.ended and len(ids_in(take.elements)) <= shifted:
            return
    own = [each for each in truth if not options.is_padding(each)] * subject.times(case)
    has_unseen = bool(truth) and isinstance(truth[-1], Unseen)
    anomaly = each_record_once([take], own, may_lose, may_repeat)
    if anomaly:
        if not (options.id_field or subject.sabotaged):
            require_one_id_field([take], case.records or (), anomaly)
        anomaly.summary += f" in {'lap' if options.endless else 'epoch'} {take.epoch}"
        anomaly.records = {n: m for n, m in anomaly.records.items() if not isinstance(n, Unseen)}
        anomaly.details += _advice(subject, take, own, anomaly.kind, batches)
        anomaly.details += _lap_hints(subject, case, take, own)
        if subject.times(case) == 1:
            anomaly.details += repeat_hints([take], anomaly, {*own})
        if case.records is None and has_unseen and anomaly.kind == "lost":
            anomaly.details.append(
                f"loader.dataset has {len(truth):,} records. If only some are read on purpose, "
                "--set remainder=subset. Records that never come then go unnoticed."
            )
        elif case.records is None:
            anomaly.details += own_data_hints(anomaly, case.params)
    recorder = subject.recorder
    recorder.note(f"collections.Counter({_spelt(own, case)})", name="wanted")
    recorder.note(f"collections.Counter(sum({take.name}, []))", name="seen")
    lost = exit_if_lost(may_lose)
    if has_unseen:  # a script cannot name those records, so it counts
        lost = exit_if(f"len(seen) < {len(own) - may_lose}", "only {len(seen)} records came")
    recorder.require(anomaly, f"{lost}\n{exit_if_repeated(may_repeat)}")
    # One pass of a loader that drops its tail is not the whole truth about its own data.
    if truth == case.records or options.remainder != "drop":
        require_only_padding(subject, [take], truth, lambda: _strangers_elsewhere(subject, case))


def _batches_excused(subject: Reiterable, take: Event) -> int:
    """Return a number of batches that is just too many for the options to excuse their loss."""
    options = subject.options
    return options.tail * (take.epoch + 1) + options.overlap if options.endless else options.tail


def _lap_hints(subject: Reiterable, case: Loading, take: Event, truth: list[Id]) -> list[str]:
    """Name the options endless, overlap and times where they would excuse this epoch."""
    records, hints = {*truth}, []
    ids = [each for each in ids_in(take.elements) if each in records]
    counts = {*Counter(ids).values()}
    if subject.options.endless and take.ended:
        hints.append("The stream ended in this lap.")
    elif subject.options.endless:
        hints.append(
            "If a shuffle buffer or several workers mix neighbouring laps, --set overlap=N, where "
            "N is the number of records that they hold. Up to N records may then be missing from "
            "each lap, or be repeated in it."
        )
    if subject.times(case) > 1:
        return [f"With option times, each record must come {subject.times(case)} times.", *hints]
    if {*ids} != records or len(counts) != 1 or (times := counts.pop()) == 1:
        return hints
    is_in_laps = {*ids[: len(records)]} == records
    if is_in_laps and not subject.options.endless:
        hints.append(
            "If one pass holds several laps on purpose, --set endless=true. Each lap is then "
            "judged as an epoch, and the number of laps is not checked."
        )
    name = next((name for name, value in case.params.items() if value == times), str(times))
    hints.append(
        f"If each record comes {times} times on purpose, --set times={name}. "
        f"A loader whose {times} workers each read everything then passes too."
    )
    return hints


def _strangers_elsewhere(subject: Reiterable, case: Loading) -> list[Id]:
    if not case.records:
        return []
    other = replace(case, records=other_records(case.records))
    take = subject.first_pass(other)
    return strangers_in([take], subject.truth(other, take), subject.options.padding)


def _usual_batch(subject: Reiterable, case: Loading) -> int:
    size = strategies.sized(subject, case.params)
    sample = subject.first_pass(strategies.loading(subject, size, case.params))
    if not sample.count:
        raise CannotJudge("the loader yields nothing.")
    return widest_step([sample]) * subject.options.tail


def _advice(subject: Reiterable, take: Event, truth: list[Id], kind: str, batch: int) -> list[str]:
    if subject.options.remainder != "keep":
        return [
            f"This is beyond remainder={subject.options.remainder} and tail={subject.options.tail}."
        ]
    if each_record_once([take], truth, *((batch or 2**31, 0) if kind == "lost" else (0, batch))):
        return []
    if kind == "lost":
        return [
            "If the last batch is dropped on purpose, --set remainder=drop. Up to a batch of "
            "records may then be missing from each epoch, which skews an evaluation."
        ]
    return [
        "If the last batch is padded on purpose, --set remainder=pad. Up to a batch of records "
        "may then count twice, which skews an evaluation."
    ]


def _spelt(ids: Sequence[Id], case: Loading) -> str:
    return (
        "records"
        if ids == case.records
        else literal([str(n) if isinstance(n, Unseen) else n for n in ids])
    )
