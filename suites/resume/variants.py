"""The cases that a law makes of a cut, where its program has numbers of its own."""

import random
from collections.abc import Iterator

from msgspec.structs import replace

from feedcheck.suites.resume.cases import Cut, InEpoch, Observation, Restarts, Rewind
from feedcheck.suites.resume.required_cases import EVERY_CUT_UP_TO, WHOLE_REST_UP_TO
from feedcheck.suites.resume.stream_length import OWN_DATA_LIMIT
from feedcheck.suites.resume.subject import Resumable
from feedcheck.suites.resume.training_run import LAST_REQUIRED_EPOCH


def draw_for(case: Cut, last: object) -> random.Random:
    return random.Random(f"{case.seed} {last} {case.cut}")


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
        epochs = [0, 3, LAST_REQUIRED_EPOCH] if stream.length <= EVERY_CUT_UP_TO else [0, 3]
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
