"""The check that one epoch holds every record once, and the hints that go with its failures."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from feedcheck.core import CannotJudge
from feedcheck.suites.epoch.cases import Loading
from feedcheck.suites.epoch.search import with_enough_records
from feedcheck.suites.epoch.subject import Reiterable, Unseen
from feedcheck.toolkit import Anomaly, Event, each_record_once, ids_in, literal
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
from feedcheck.toolkit.records import other_records
from feedcheck.toolkit.script_helpers import exit_if

_IF_DROPPED = (
    "If the last batch is dropped on purpose, --set remainder=drop. Up to a batch of records may "
    "then be missing from each epoch, which skews an evaluation."
)
_IF_PADDED = (
    "If the last batch is padded on purpose, --set remainder=pad. Up to a batch of records may "
    "then count twice, which skews an evaluation."
)


def require_whole(subject: Reiterable, case: Loading, take: Event, first: Event) -> None:
    """Raise a violation unless the pass `take` has each record once, as far as the options say."""
    options, recorder, truth = subject.options, subject.recorder, subject.truth(case, first, take)
    in_last_batches = widest_step([take, first]) * options.tail
    may_lose = may_repeat = 0
    if options.remainder == "drop":
        may_lose = (in_last_batches or _usual_batch(subject, case) * options.tail) - 1
    elif options.remainder == "pad":
        may_repeat = max(in_last_batches - 1, 0)
    if options.endless:
        # Laps are cut by counting, so each dropped or padded batch moves all later edges.
        shifted = (may_lose + may_repeat) * (take.epoch + 1)
        may_lose = may_repeat = shifted + options.overlap
        if options.remainder == "pad" and take.ended and len(ids_in(take.elements)) <= shifted:
            return
    wanted = [each for each in truth if not options.is_padding(each)] * subject.times(case)
    anomaly = each_record_once([take], wanted, may_lose, may_repeat)
    if anomaly and not subject.sabotaged:
        _explain(subject, case, take, wanted, anomaly, in_last_batches)
    recorder.note(f"collections.Counter({as_code(wanted, case)})", name="wanted")
    recorder.note(f"collections.Counter(sum({take.name}, []))", name="seen")
    lost = exit_if_lost(may_lose)
    if truth and isinstance(truth[-1], Unseen):
        # A standalone script cannot list ids that were never yielded, so it checks only the count.
        lost = exit_if(f"len(seen) < {len(wanted) - may_lose}", "only {len(seen)} records came")
    recorder.require(anomaly, f"{lost}\n{exit_if_repeated(may_repeat)}")
    # One pass of a loader that drops its last batch does not show all of its own data.
    if truth == case.records or options.remainder != "drop":
        require_only_padding(subject, [take], truth, lambda: _other_ids_elsewhere(subject, case))


def as_code(ids: Sequence[Id], case: Loading) -> str:
    """Return how a standalone script spells these ids."""
    if ids == case.records:
        return "records"
    return literal([str(each) if isinstance(each, Unseen) else each for each in ids])


def _explain(
    subject: Reiterable, case: Loading, take: Event, wanted: list[Id], anomaly: Anomaly, batch: int
) -> None:
    """Add to the anomaly where it happened, and which options would excuse it."""
    options, is_loss = subject.options, anomaly.kind == "lost"
    if not options.id_field:
        require_one_id_field([take], case.records or (), anomaly)
    anomaly.summary += f" in {'lap' if options.endless else 'epoch'} {take.epoch}"
    anomaly.records = {n: mark for n, mark in anomaly.records.items() if not isinstance(n, Unseen)}
    if take.epoch:
        anomaly.cause = "later-epoch"
    within_a_batch = (batch or len(wanted), 0) if is_loss else (0, batch)
    if options.remainder != "keep":
        anomaly.details.append(
            f"This is beyond remainder={options.remainder} and tail={options.tail}."
        )
    elif not each_record_once([take], wanted, *within_a_batch):
        anomaly.details.append(_IF_DROPPED if is_loss else _IF_PADDED)
        anomaly.cause = anomaly.cause or "tail"
    anomaly.details += _lap_hints(subject, case, take, wanted)
    if subject.times(case) == 1:
        anomaly.details += repeat_hints([take], anomaly, {*wanted})
    if case.records is None and is_loss and isinstance(wanted[-1], Unseen):
        anomaly.details.append(
            f"loader.dataset has {len({*wanted}):,} records. If only some are read on purpose, "
            "--set remainder=subset. Records that never come then go unnoticed."
        )
    elif case.records is None:
        anomaly.details += own_data_hints(anomaly, case.params)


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


def _other_ids_elsewhere(subject: Reiterable, case: Loading) -> list[Id]:
    """Return the ids that are not records when the loader is given other records."""
    if not case.records:
        return []
    other = replace(case, records=other_records(case.records))
    take = subject.first_pass(other)
    return strangers_in([take], subject.truth(other, take), subject.options.padding)


def _usual_batch(subject: Reiterable, case: Loading) -> int:
    """Return the batch size, for a case with too few records to give any batch."""
    sample = subject.first_pass(with_enough_records(subject, case))
    if not sample.count:
        raise CannotJudge("the loader yields nothing.")
    return widest_step([sample])
