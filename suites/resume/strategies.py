"""What each law makes of a cut, and where its cases come from."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from feedcheck.core import Cases, Skip
from feedcheck.suites.resume import required_cases as required
from feedcheck.suites.resume.cases import Cut, InEpoch, Observation, Restarts, Rewind
from feedcheck.suites.resume.further_cuts import (
    at_state_changes,
    draw_for,
    exact_cuts,
    sampled_cuts,
)
from feedcheck.suites.resume.further_pipelines import (
    VERY_LONG_RUN,
    boundary_for_exact,
    boundary_pipelines,
    fresh_cuts,
    is_affordable,
    pipelines,
    smaller_pipelines,
)
from feedcheck.suites.resume.required_cases import EVERY_CUT_UP_TO, WHOLE_REST_UP_TO
from feedcheck.suites.resume.stream_length import OWN_DATA_LIMIT
from feedcheck.suites.resume.subject import Resumable

_EPOCHS_AFTER = 3
Variants = Callable[[Resumable, Cut], Iterable[Cut]]


def before_and_after_iter(subject: Resumable, case: Cut) -> Iterator[Cut]:
    # After the end, `iter()` may begin the next epoch, which is then no longer the state loaded.
    return (replace(case, opened=opened) for opened in (False, True) if not (opened and case.ended))


def restarts(subject: Resumable, case: Cut) -> Iterator[Restarts]:
    if case.epochs_after:
        yield case.to(Restarts, hops=[1])
        return
    room = subject.stream(case).last_cut - case.cut
    room, draw = min(room, case.window or room), draw_for(case, room)
    choices = [[1], [draw.randint(1, room)]] if room > 0 else []
    if room > 1 and case.cut <= 1 and not case.epoch:
        choices += [[1] * min(room, 5), [draw.randint(1, room // 2)] * 2, [room]]
    for hops in dict.fromkeys(map(tuple, choices)):
        yield case.to(Restarts, hops=list(hops))


def rewinds(subject: Resumable, case: Cut) -> Iterator[Rewind]:
    last = subject.stream(case).last_cut
    if case.epochs_after:  # at its last element, a loader may have prepared the next epoch
        yield from (case.to(Rewind, cut=cut, reached=2 * last) for cut in (case.cut, last))
        return
    far = min(last, case.window or last)
    places = [case.cut + 1 + case.epoch * last, draw_for(case, last).randint(1, far + 1)]
    places += [last, last + 1] if case.cut == 1 and last <= OWN_DATA_LIMIT else []
    # The same place in the next epoch, where a cache by position still looks right.
    is_late = case.cut == last - 1 > 0 and not case.epoch and last <= OWN_DATA_LIMIT
    if is_late and subject.stream(case).has_epochs:
        places.append(last + case.cut)
    yield from (case.to(Rewind, reached=place) for place in dict.fromkeys(places))


def observations(subject: Resumable, case: Cut) -> Iterator[Observation]:
    if case.epochs_after:  # it compares two epochs anyway
        return
    yield case.to(Observation)
    if case.cut == 1 and not case.epoch:
        yield case.to(Observation, cut=0, at_every_step=True)


def in_every_epoch(subject: Resumable, cut: Cut) -> Iterator[InEpoch]:
    stream, case = subject.stream(cut), cut.to(InEpoch)
    if not stream.ends:
        # One that was followed to its end, or one for the law to say why it does not apply.
        if case.cut == 0 or case.epoch > 0 or case.cut > stream.last_cut:
            yield case
    elif case.window:
        if case.epoch or case.cut in (1, stream.length, *subject.options.named_cuts):
            yield replace(case, window=None)
    elif case.epoch or case.epochs_after:
        yield case
    elif case.cut == 1:
        epochs = [0, 3, 10] if stream.length <= EVERY_CUT_UP_TO else [0, 3]
        yield from (replace(case, epoch=epoch) for epoch in epochs)
        if 2 < stream.length <= WHOLE_REST_UP_TO:
            yield replace(case, epoch=1, left_after=1)
    else:
        is_first = case.cut == 0 and subject.holds("resume.epoch-end", case)
        epochs = [0, 1] if is_first or case.cut == stream.length else [case.cut % 2]
        yield from (replace(case, epoch=epoch) for epoch in epochs)


def epoch_ends(subject: Resumable, case: Cut) -> Iterator[Cut]:
    stream = subject.stream(case)
    if not stream.ends:
        if case.cut == 0 or case.cut > stream.last_cut:
            yield case
    elif case.epoch or case.cut == stream.length:
        yield replace(case, cut=stream.length, window=None)


def at_its_positions(subject: Resumable, case: Cut) -> Iterator[Cut]:
    return (
        case.to(Cut, cut=cut, opened=True, ended=False, epochs_after=0) for cut in case.positions()
    )


def _in_resume_epochs(subject: Resumable, case: Cut) -> Iterator[tuple[str, Cut]]:
    """A fault in a later epoch was most likely declared for that law."""
    if case.epoch and subject.trial.law != "resume.epochs":
        whole = replace(case, window=None)
        yield from (("resume.epochs", each) for each in at_its_positions(subject, whole))


def _after_the_end(subject: Resumable, origin: Cut) -> Iterator[Cut]:
    """A state from there holds what is carried into the next epoch, which no other cut has."""
    stream = subject.stream(case := replace(origin, cut=0, epoch=0))
    is_in_reach = stream.ends and stream.has_epochs and 0 < stream.length <= WHOLE_REST_UP_TO
    if is_in_reach and not stream.violation and subject.holds("resume.epoch-end", case):
        yield replace(case, cut=stream.length, ended=True)


def _through_later_epochs(subject: Resumable, origin: Cut) -> Iterator[Cut]:
    """What a restart has left behind may show only when a later epoch is planned."""
    stream = subject.stream(case := replace(origin, cut=0, epoch=0))
    is_in_reach = stream.ends and stream.has_epochs and 2 < stream.length <= EVERY_CUT_UP_TO
    if is_in_reach and not stream.violation and subject.holds("resume.epochs", case):
        yield replace(case, cut=1, epochs_after=_EPOCHS_AFTER)


def cuts(
    variants: Variants = lambda _, case: [case],
    *,
    to_the_end: bool = False,
    transports: tuple[str, ...] | None = None,
    at_the_end: bool = False,
    reads_a_long_rest: bool = False,
) -> Cases[Resumable, Any]:
    """The cases of a law that makes `variants` of each cut. See `required_cuts` for the next two.

    `at_the_end` adds states saved after StopIteration. `reads_a_long_rest` is for faults that
    leave no trace in a state and touch few records, such as a tie that is broken by `hash()`.
    """

    def required_ones(subject: Resumable) -> Iterator[Cut]:
        if transports == ("json",) and subject.options.json == "off":
            raise Skip("option json is off")
        for case in required.required_cuts(subject, to_the_end, transports):
            yield from variants(subject, case)
        if at_the_end:
            for case in _after_the_end(subject, required.first_pipeline(subject)[0]):
                yield from variants(subject, case)

    def sweep(subject: Resumable, origin: Cut) -> Iterator[Cut]:
        if not is_affordable(subject, origin):
            return
        is_very_long = len(origin.records or ()) == VERY_LONG_RUN and not origin.cut
        for case in itertools.chain(
            () if is_very_long else sampled_cuts(subject, origin, whole_rests=to_the_end),
            () if to_the_end else at_state_changes(subject, origin),
            [replace(origin, cut=1)] if is_very_long and reads_a_long_rest else (),
            _after_the_end(subject, origin) if at_the_end and not origin.seed else (),
            () if origin.seed or is_very_long else _through_later_epochs(subject, origin),
        ):
            yield from variants(subject, case)

    boundary = functools.partial(boundary_pipelines, very_long=not to_the_end)
    return Cases(
        pipelines,
        boundary,
        sweep,
        smaller_pipelines,
        at_its_positions,
        required=required_ones,
        overlaps=_in_resume_epochs,
    )


EXACT_CUTS: Cases[Resumable, Any] = Cases(
    pipelines,
    boundary_for_exact,
    lambda subject, case: exact_cuts(subject, case) if is_affordable(subject, case) else (),
    smaller_pipelines,
    at_its_positions,
    required=required.required_for_exact,
    overlaps=_in_resume_epochs,
    fresh=fresh_cuts,
)
