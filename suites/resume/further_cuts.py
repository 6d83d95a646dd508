"""The cuts of a pipeline beyond the required ones, which are known only once it has run.

A short stream gets all of them, and a long one its boundaries and a sample.
"""

import math
import random
import time
from collections.abc import Iterator

from msgspec.structs import replace

from feedcheck.suites.resume import required_cases as required
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.further_pipelines import (
    LONG_RUN,
    VERY_LONG_RUN,
    likely_length,
)
from feedcheck.suites.resume.required_cases import EVERY_CUT_UP_TO, WHOLE_REST_UP_TO, WINDOW
from feedcheck.suites.resume.state_changes import cuts_at_changes
from feedcheck.suites.resume.stream_length import FURTHEST, OWN_DATA_LIMIT, Stream, counting_limit
from feedcheck.suites.resume.subject import Resumable

_ROUND_NUMBERS = (256, 128, 64, 100, 32, 16, 8, 1024, 1000, 512, 2048, 4096)
_RANDOM_CUTS = 5
# Where counters overflow: in an endless stream, and in a very long one.
_FAR_CUT = 2**16 + 1
_OVERFLOWS = sorted(n + step for n in (4_096, 8_192, 10_000, 16_384, 32_766) for step in (0, 1))
# One pipeline's sweep gets this share of its law's time, beyond its boundary cuts.
_SHARE = 0.1


def sampled_cuts(
    subject: Resumable, origin: Cut, *, whole_rests: bool = False, shared_above: int = 0
) -> Iterator[Cut]:
    """Always 0, 1, before the last element and after it; then the others, while they are cheap.

    Without `whole_rests`, most cuts of a long stream are compared over a window. In a stream that
    is longer than `shared_above`, they share one saved run.
    """
    subject.announce(case := replace(origin, cut=0, epoch=0))
    stream, options = subject.stream(case), subject.options
    last = stream.last_cut
    # Every cut of a short stream is tried, so another seed matters only if it gives another stream.
    is_short = last <= EVERY_CUT_UP_TO
    if is_short and not subject.sweep.is_new((repr(replace(case, seed=0)), stream.hash)):
        return
    boundaries = [cut for cut in dict.fromkeys([0, 1, last - 1, last]) if 0 <= cut <= last]
    if options.named_cuts:
        boundaries = [cut for cut in options.named_cuts if cut <= last or not stream.ends]
    # With cuts=all, a longer stream's have all been tried in one pass.
    is_everywhere = last <= (WHOLE_REST_UP_TO if options.cuts == "all" else EVERY_CUT_UP_TO)
    others = range(last) if is_everywhere else _sample(case, last)
    others = [cut for cut in others if cut not in boundaries and not options.named_cuts]
    subject.sweep.begin([*boundaries, *others] if last > shared_above else [])
    is_long = last > (OWN_DATA_LIMIT if whole_rests else 2 * WINDOW) and required.can_hash(subject)
    window = WINDOW if is_long and not options.named_cuts else None
    yield from (replace(case, cut=cut, window=None if cut else window) for cut in boundaries)
    further = [replace(case, cut=cut, window=window) for cut in others]
    if stream.ends and stream.has_epochs and 0 < last <= OWN_DATA_LIMIT:
        draw = draw_for(case, (last, case.records and case.records[0]))
        cut, epoch = draw.randint(1, last), draw.choice([1, 1, 2, 3]) if is_short else 1
        further.insert(2, replace(case, cut=cut, epoch=epoch, window=window))
    until = time.monotonic() + subject.trial.seconds * _SHARE
    for each in () if options.named_cuts else further:
        if options.cuts == "auto" and time.monotonic() > until:
            break
        yield each
    if origin != case and (origin.cut <= last or not stream.ends):
        yield from (replace(origin, cut=cut) for cut in dict.fromkeys([min(1, last), origin.cut]))
    yield from _beyond_the_limit(subject, case, stream)


def at_state_changes(subject: Resumable, origin: Cut) -> Iterator[Cut]:
    """In own data, and in the very long runs. They are looked for once, whichever law asks."""
    is_chosen = origin.records is None or len(origin.records) == VERY_LONG_RUN
    if origin.cut or origin.seed or not is_chosen:
        return
    if subject.options.named_cuts or not required.can_hash(subject):
        return

    def look() -> list[int]:
        subject.announce(origin)
        seconds = subject.trial.seconds * _SHARE
        ranks = subject.aside(origin, cuts_at_changes, VERY_LONG_RUN, seconds)
        return sorted({cut for cuts in ranks for cut in cuts})

    cuts = subject.remember(("changes", origin), look)
    subject.sweep.begin(cuts, 2 * WINDOW)
    yield from (replace(origin, cut=cut, window=WINDOW) for cut in cuts)


def _beyond_the_limit(subject: Resumable, case: Cut, stream: Stream) -> Iterator[Cut]:
    """Own data that is quick to read is followed further, to its end if it has one."""
    reach = min(subject.seconds_left() / 8 / (stream.seconds_per_element or 1e-9), FURTHEST)
    if stream.ends or case.records is not None or case.seed or reach < 2 * OWN_DATA_LIMIT:
        return
    far = subject.remember(("far", case.params), lambda: subject.count(case, int(reach)))
    if far.ends and not subject.options.named_cuts:
        last = far.length
        yield from (replace(case, cut=cut, window=WINDOW) for cut in (last - 1, last))
        yield replace(case, cut=1, epoch=1, window=last + WINDOW)


def draw_for(case: Cut, last: object) -> random.Random:
    return random.Random(f"{case.seed} {last} {case.cut}")


def _sample(case: Cut, last: int) -> list[int]:
    draw = draw_for(case, last)
    drawn = [draw.randrange(last) for _ in range(_RANDOM_CUTS)]
    ordered = [drawn[0], *_ROUND_NUMBERS, 2, last - 2, *drawn[1:]]
    cuts = [cut for cut in dict.fromkeys(ordered) if cut < last]
    # A very long run is there for what shorter ones cannot reach.
    is_very_long = len(case.records or ()) >= VERY_LONG_RUN
    return [cut for cut in cuts if cut >= last // 2][:2] if is_very_long else cuts


def exact_cuts(subject: Resumable, origin: Cut) -> Iterator[Cut]:
    """Some faults live at a single step, so all cuts of a long stream are tried in one pass."""
    subject.announce(case := replace(origin, cut=0, epoch=0))
    may_hash = required.can_hash(subject) and not subject.options.named_cuts
    if may_hash and likely_length(subject, case) > 2 * VERY_LONG_RUN and not origin.cut:
        limit = counting_limit(case.records)
        found = required.suspects(subject, replace(case, window=8), _OVERFLOWS, limit)[0]
        yield from (replace(case, cut=cut, window=WINDOW) for cut in found)
        return
    stream, (first, _) = subject.stream(case), required.first_pipeline(subject)
    last, pace = stream.last_cut, stream.seconds_per_element
    is_cheap = _FAR_CUT * pace < subject.seconds_left() and not subject.options.named_cuts
    if not stream.ends and is_cheap and case == first:
        yield replace(case, cut=_FAR_CUT, window=WINDOW)
    yield from sampled_cuts(subject, origin, whole_rests=True, shared_above=EVERY_CUT_UP_TO)
    yield from at_state_changes(subject, origin)
    # Shrinking has tried the cut that failed, and would pay for every other at each size.
    longest = WHOLE_REST_UP_TO if origin.cut else OWN_DATA_LIMIT
    if subject.options.named_cuts or min(len(case.records or ()), last) > longest:
        return
    yield replace(case, opened=False)
    is_done = subject.options.cuts == "all" and case.records is None and last > WHOLE_REST_UP_TO
    if last > EVERY_CUT_UP_TO and may_hash and not is_done:
        seconds = subject.trial.seconds * _SHARE * (1 if subject.takes_records else 4)
        # The whole rest after every cut is quadratic, so of long streams only one gets it.
        is_chosen = last <= 2 * WINDOW or case == required.with_records(first, LONG_RUN)
        is_whole = is_chosen and stream.ends and last <= WHOLE_REST_UP_TO
        one_pass = replace(case, window=last + 1 if is_whole and last**2 * pace < seconds else 8)
        seconds = math.inf if origin.cut else seconds  # shrinking must get as far as the fault
        found = required.suspects(subject, one_pass, range(last), last, (), seconds)[0]
        yield from (replace(case, cut=cut) for cut in found)
