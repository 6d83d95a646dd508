"""The laws about whole epochs."""

from collections.abc import Sequence

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, law
from feedcheck.suites.epoch import strategies
from feedcheck.suites.epoch.cases import Loading
from feedcheck.suites.epoch.strategies import loadings
from feedcheck.suites.epoch.subject import Reiterable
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
    require_one_id_field,
    require_only_padding,
    widest_step,
)

ONCE = ["epoch.once"]
_ANY_NUMBER = float("inf")


@law("epoch.once", loadings(), main=True)
def once(subject: Reiterable, case: Loading) -> None:
    """Each of three passes has every record exactly once, in any order."""
    takes = subject.passes(subject.build(case), case, 3)
    for take in takes:
        _require_whole(subject, case, take, takes[0])
    orders = {tuple(ids_in(take.elements)) for take in takes}
    if len(orders) > 1 and subject.options.shuffle == "off":
        left_out = "which leaves out epoch.seed, epoch.reshuffle and epoch.reach"
        subject.note("shuffle", f"it seems to shuffle, but option shuffle is off, {left_out}")


@law("epoch.length", loadings())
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


@law("epoch.abandon", loadings(strategies.part_way), needs=ONCE)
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
    if subject.options.errors == "skip":
        is_named = all(isinstance(each, int) for each in truth)
        truth = [each for each in truth if each != bad]
        may_lose += (not is_named) + widest_step([healthy]) * (subject.options.remainder == "drop")
    anomaly = each_record_once([take], truth, may_lose, _ANY_NUMBER)
    if anomaly:
        anomaly.kind, anomaly.summary = "swallowed", f"no exception, and {anomaly.summary}"
        if subject.options.errors == "raise":
            anomaly.details.append("If bad records are skipped on purpose, --set errors=skip.")
    elif subject.options.errors == "raise" or bad in ids_in(take.elements):
        raise SetAside("the bad record is never read")
    lost = f"lost := {{*{_spelt(truth, case)}}} - {{*sum({take.name}, [])}}"
    recorder.require(anomaly, exit_if(f"len({lost}) > {may_lose}", "no exception, and lost {lost}"))


def _require_whole(subject: Reiterable, case: Loading, take: Event, first: Event) -> None:
    options, truth = subject.options, subject.truth(case, first)
    if subject.sabotaged and take is not first:
        take = replace(take, elements=take.elements[options.tail :])
    batches = widest_step([take, first]) * options.tail
    # With no batch at all, there is no telling how many records one would take.
    may_lose = (batches or _usual_batch(subject, case)) - 1 if options.remainder == "drop" else 0
    may_repeat = max(batches - 1, 0) if options.remainder == "pad" else 0
    own = [each for each in truth if not options.is_padding(each)]
    anomaly = each_record_once([take], own, may_lose, may_repeat)
    if anomaly:
        if not (options.id_field or subject.sabotaged):
            require_one_id_field([take], case.records or (), anomaly)
        anomaly.summary += f" in epoch {take.epoch}"
        anomaly.details += _advice(subject, take, own, anomaly.kind, batches)
    recorder = subject.recorder
    recorder.note(f"collections.Counter({_spelt(own, case)})", name="wanted")
    recorder.note(f"collections.Counter(sum({take.name}, []))", name="seen")
    recorder.require(anomaly, f"{exit_if_lost(may_lose)}\n{exit_if_repeated(may_repeat)}")
    # One pass of a loader that drops its tail is not the whole truth about its own data.
    if truth == case.records or options.remainder != "drop":
        require_only_padding(subject, [take], truth)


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
    verb, value = ("dropped", "drop") if kind == "lost" else ("padded", "pad")
    return [f"If the last batch is {verb} on purpose, --set remainder={value}."]


def _spelt(ids: Sequence[Id], case: Loading) -> str:
    return "records" if ids == case.records else literal(ids)
