"""Where the cases of the resume laws come from.

Hypothesis draws and shrinks the pipeline. Its cuts are known only once it has run, so a sweep
then tries them: all of them for a short stream, the boundaries and a sample for a long one.
"""

import itertools
import math
import random
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases
from feedcheck.core.outcomes import Refused
from feedcheck.suites.resume.cases import Chain, Cut, EpochCut, Observation, Rewind
from feedcheck.suites.resume.screening import WHOLE_REST_UP_TO, suspect_cuts
from feedcheck.suites.resume.shapes import MAX_BYTES
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit.records import fewer, records, run_of

_EVERY_CUT_UP_TO = 16
_LONG_RUN = 300
_LONG_BOUNDARY_CASES = 3
_ROUND_NUMBERS = (256, 128, 64, 100, 32, 16, 8, 1024, 1000, 512)
_RANDOM_CUTS = 5
_FAR_CUT = 2**16 + 1
# One pipeline's sweep gets this share of its law's time, beyond its boundary cuts.
_SHARE = 0.1


def pipelines(subject: Resumable) -> st.SearchStrategy[Cut]:
    # Seeds also choose the sampled cuts: with none to sample, other seeds add little.
    varied = subject.takes_records or subject.options.cuts == "auto"
    return st.builds(
        Cut,
        records=records() if subject.takes_records else st.none(),
        params=subject.factory.strategy(),
        seed=st.integers(0, 3 if varied else 0),
    )


def boundary_pipelines(subject: Resumable) -> Iterator[Cut]:
    combinations = subject.factory.combinations_for(subject.trial)
    if not subject.takes_records:
        yield from (Cut(records=None, params=params) for params in combinations)
        return
    stride = math.ceil(len(combinations) / _LONG_BOUNDARY_CASES)
    groups = [
        ([run_of(3), run_of(_LONG_RUN)], combinations[:2]),
        ([run_of(5), run_of(2), run_of(8, first=0), run_of(1), []], combinations),
        ([run_of(_LONG_RUN + 1, first=0)], combinations[::-1][::stride]),
    ]
    for runs, chosen in groups:
        yield from (Cut(records=run, params=params) for run in runs for params in chosen)


def smaller_pipelines(subject: Resumable, case: Cut) -> Iterator[Cut]:
    origin = case.to(Cut)
    yield from (replace(origin, records=run) for run in fewer(case.records or []))
    yield from (replace(origin, params=params) for params in subject.factory.simpler(case.params))


def cuts(subject: Resumable, case: Cut) -> Iterator[int]:
    """Always 0, 1, before the last element and after it; then the others, while they are cheap."""
    last, chosen = subject.shape(case).last_cut, subject.options.cuts
    if isinstance(chosen, list):
        if min(chosen) > last:
            raise Refused("the stream ends before every position in option cuts")
        yield from (cut for cut in chosen if cut <= last)
        return
    boundaries = _boundaries(last)
    yield from boundaries
    everywhere = chosen == "all" or last <= _EVERY_CUT_UP_TO
    others = range(last) if everywhere else _sample(case, last)
    until = time.monotonic() + subject.trial.seconds * _SHARE
    for cut in (cut for cut in others if cut not in boundaries):
        if chosen == "auto" and time.monotonic() > until:
            subject.note("slow", "the subject is slow, so some streams were cut at few places")
            return
        yield cut


def _boundaries(last: int) -> list[int]:
    return [cut for cut in dict.fromkeys([0, 1, last - 1, last]) if 0 <= cut <= last]


def _sample(case: Cut, last: int) -> list[int]:
    draw = random.Random(f"{case.seed} {last}")
    drawn = [draw.randrange(last) for _ in range(_RANDOM_CUTS)]
    ordered = [drawn[0], *_ROUND_NUMBERS, 2, last - 2, *drawn[1:]]
    return [cut for cut in dict.fromkeys(ordered) if cut < last]


def each_cut(subject: Resumable, case: Cut) -> Iterator[Cut]:
    return (case.to(Cut, cut=cut) for cut in cuts(subject, case))


def every_cut(subject: Resumable, case: Cut) -> Iterator[Cut]:
    """Some faults live at a single step, so a long stream is screened at all of them."""
    options, last = subject.options, subject.shape(case).last_cut
    by_digest = options.order == "exact" and not options.tolerance
    if last <= _EVERY_CUT_UP_TO or isinstance(options.cuts, list) or not by_digest:
        yield from each_cut(subject, case)
    else:
        yield from (case.to(Cut, cut=cut) for cut in _boundaries(last))
        share = _SHARE if subject.takes_records else 4 * _SHARE
        seconds = math.inf if options.cuts == "all" else subject.trial.seconds * share
        sample = _sample(case, last)
        # Each of these reads the whole stream again.
        sample = sample if last <= WHOLE_REST_UP_TO else [sample[0], *sample[-2:]]
        for cut in dict.fromkeys([*suspect_cuts(subject, case, seconds), *sample]):
            yield case.to(Cut, cut=cut)
    if not isinstance(options.cuts, list):
        yield case.to(Cut, opened=False)
        yield from _far_cut(subject, case)


def _far_cut(subject: Resumable, case: Cut) -> Iterator[Cut]:
    """A cheap endless stream is also cut, once, where a 16-bit counter has overflowed."""
    shape = subject.shape(case)
    if shape.ends or case.seed or case.records not in (None, run_of(5)):
        return
    quick = _FAR_CUT * shape.seconds_per_element < subject.trial.seconds * _SHARE * 3
    if quick and _FAR_CUT * shape.bytes_per_element < MAX_BYTES:
        yield case.to(Cut, cut=_FAR_CUT)


def before_and_after_iter(subject: Resumable, case: Cut) -> Iterator[Cut]:
    for cut, opened in ((cut, opened) for cut in cuts(subject, case) for opened in (False, True)):
        yield case.to(Cut, cut=cut, opened=opened)


def chains(subject: Resumable, case: Cut) -> Iterator[Chain]:
    last = subject.shape(case).last_cut
    draw = random.Random(f"{case.seed} {last}")
    for cut in cuts(subject, case):
        room = last - cut
        if room == 0:
            continue
        choices = [[1], [draw.randint(1, room)]]
        if room > 1 and cut <= 1:
            choices += [[1] * min(room, 5), [draw.randint(1, room // 2)] * 2, [room]]
        for hops in dict.fromkeys(map(tuple, choices)):
            yield case.to(Chain, cut=cut, hops=list(hops))


def rewinds(subject: Resumable, case: Cut) -> Iterator[Rewind]:
    last = subject.shape(case).last_cut
    draw = random.Random(f"{case.seed} {last}")
    for cut in cuts(subject, case):
        places = [cut + 1, draw.randint(1, last + 1)] + ([last, last + 1] if cut <= 1 else [])
        yield from (case.to(Rewind, cut=cut, reached=place) for place in dict.fromkeys(places))


def observations(subject: Resumable, case: Cut) -> Iterator[Observation]:
    yield from (case.to(Observation, cut=cut) for cut in itertools.islice(cuts(subject, case), 4))
    yield case.to(Observation, at_every_step=True)


def epoch_cuts(subject: Resumable, case: Cut) -> Iterator[EpochCut]:
    if not subject.shape(case).ends:
        yield case.to(EpochCut)  # for the law to say why it does not apply
        return
    for index, cut in enumerate(cuts(subject, case)):
        epochs = (
            [0] if cut == 0 else [0, 1, 2, 3] if cut == 1 else [index % 2, 2][: 1 + (index < 4)]
        )
        yield from (case.to(EpochCut, cut=cut, epoch=epoch) for epoch in epochs)


def epoch_ends(subject: Resumable, case: Cut) -> Iterator[EpochCut]:
    last = subject.shape(case).last_cut
    return (case.to(EpochCut, cut=last, epoch=epoch) for epoch in range(3))


def at_its_positions(subject: Resumable, case: Cut) -> Iterator[Cut]:
    return (case.to(Cut, cut=cut) for cut in case.positions())


def swept_by(sweep: Callable[[Resumable, Cut], Iterable[Cut]]) -> Cases[Resumable, Any]:
    return Cases(pipelines, boundary_pipelines, sweep, smaller_pipelines, at_its_positions)
