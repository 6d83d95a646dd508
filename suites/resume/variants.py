"""The cases that a law makes of one cut, if the law's program has numbers of its own.

Every cut gets the simplest numbers and a drawn choice. A few cuts get the extremes too.
"""

import random
from collections.abc import Iterator

from msgspec.structs import replace

from feedcheck.suites.programs.language import LAST_REQUIRED_EPOCH
from feedcheck.suites.resume.cases import Cut, InEpoch, Observation, Restarts, Rewind
from feedcheck.suites.resume.stream_length import OWN_DATA_LIMIT, SHORT, WHOLE_REST_UP_TO
from feedcheck.suites.resume.subject import Resumable


def draw_for(case: Cut, salt: object) -> random.Random:
    """Return a generator that gives the same draws for this case on every machine."""
    return random.Random(f"{case.seed} {salt} {case.cut}")


def before_and_after_iter(subject: Resumable, case: Cut) -> Iterator[Cut]:
    yield replace(case, opened=False)
    if not case.ended:  # After the end, iter() may begin the next epoch, and so change the state.
        yield replace(case, opened=True)


def restarts(subject: Resumable, case: Cut) -> Iterator[Restarts]:
    if case.epochs_after:
        yield case.to(Restarts, hops=[1])
        return
    last = subject.stream(case).last_cut
    room = min(last - case.cut, case.window or last)
    choices = [[1], [draw_for(case, room).randint(1, room)]] if room > 0 else []
    # With more records, the ladders of restarts and of steps between them take over.
    if room > 1 and (room <= SHORT or case.records is None) and case.cut <= 1 and not case.epoch:
        choices += [[1] * min(room, 5), [room // 2] * 2, [room]]
    yield from (case.to(Restarts, hops=hops) for hops in choices)


def rewinds(subject: Resumable, case: Cut) -> Iterator[Rewind]:
    stream = subject.stream(case)
    last = stream.last_cut
    if case.epochs_after:  # At its last element, a loader may have prepared the next epoch.
        yield from (case.to(Rewind, cut=cut, reached=2 * last) for cut in (case.cut, last))
        return
    drawn = draw_for(case, last).randint(1, min(last, case.window or last) + 1)
    places = [case.epoch * last + case.cut + 1, drawn]
    if last <= OWN_DATA_LIMIT and case.cut == 1:
        places += [last, last + 1]
    if last <= OWN_DATA_LIMIT and case.cut == last - 1 and stream.has_epochs and not case.epoch:
        # Rewind from the same position one epoch later, where a cache keyed by position looks
        # valid.
        places.append(last + case.cut)
    yield from (case.to(Rewind, reached=place) for place in places)


def observations(subject: Resumable, case: Cut) -> Iterator[Observation]:
    if not case.epochs_after:  # The law compares two epochs in every case.
        yield case.to(Observation)
        if case.cut == 1 and not case.epoch:
            yield case.to(Observation, cut=0, at_every_step=True)


def in_several_epochs(subject: Resumable, cut: Cut) -> Iterator[InEpoch]:
    stream, case = subject.stream(cut), cut.to(InEpoch)
    if not stream.ends:
        # Either the stream's end was found further on, or one case says why the law is skipped.
        if case.cut == 0 or case.epoch or case.cut > stream.last_cut:
            yield case
    elif case.window:  # Whole epochs of a long stream are slow to compare, so few cuts get that.
        if case.epoch or case.cut in (1, stream.length, *subject.options.named_cuts):
            yield replace(case, window=None)
    elif case.epoch or case.epochs_after:
        yield case
    elif case.cut == 1:
        epochs = [0, 3, LAST_REQUIRED_EPOCH] if stream.length <= SHORT else [0, 3]
        yield from (replace(case, epoch=epoch) for epoch in epochs)
        if 2 < stream.length <= WHOLE_REST_UP_TO:
            yield replace(case, epoch=1, left_after=1)
    elif case.cut == stream.length or (not case.cut and subject.holds("resume.epoch-end", case)):
        yield from (case, replace(case, epoch=1))
    else:
        yield replace(case, epoch=case.cut % 2)


def epoch_ends(subject: Resumable, case: Cut) -> Iterator[Cut]:
    stream = subject.stream(case)
    if not stream.ends:
        if case.cut == 0 or case.cut > stream.last_cut:
            yield case
    elif case.epoch or case.cut == stream.length:
        yield replace(case, cut=stream.length, window=None)
