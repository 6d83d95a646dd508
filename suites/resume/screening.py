"""Trying every cut of a long stream at a cost that a law, which starts over each time, cannot."""

import time
from array import array

from feedcheck.core.calls import may_raise
from feedcheck.core.messages import counted
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.pipeline import Pipeline
from feedcheck.suites.resume.subject import Resumable

WHOLE_REST_UP_TO = 500
WINDOW = 8
# That costs the square of the length, so of the long streams only the first few get it.
_STREAMS_SCREENED_WHOLE = 3


def suspect_cuts(subject: Resumable, case: Cut, seconds: float) -> list[int]:
    """The cuts at which a restored pipeline differs; the law then judges those in full.

    The stream is read once and saved at every step. Only digests are kept, so memory stays flat.
    """
    shape = subject.shape(case)
    length = shape.last_cut
    affordable = length**2 / 2 * shape.seconds_per_element < seconds
    spare = subject.screened_whole < _STREAMS_SCREENED_WHOLE or subject.options.cuts == "all"
    whole = shape.ends and length <= WHOLE_REST_UP_TO and affordable and (spare or length < 64)
    subject.screened_whole += whole and length >= 64
    window = length + 1 if whole else WINDOW
    until = min(time.monotonic() + seconds, subject.trial.deadline)
    elements, restored = array("q"), array("q")
    with subject.scope():
        saved = subject.start(case).open()
        while len(restored) < length and not saved.ended and time.monotonic() < until:
            subject.announce(case.to(Cut, cut=len(restored)))
            restored.append(_digest_after_restoring(subject, saved, window))
            elements.extend(map(hash, saved.take(1)))
            saved.seen.clear()
        elements.extend(map(hash, saved.take(window)))
    if not whole or len(restored) < length:
        reach = "the whole rest" if whole else counted(WINDOW, "element")
        subject.note(
            "screening",
            f"in a stream of {length:,}, {reach} after each of the first {len(restored):,} cuts "
            "and the whole rest after a sample were compared",
        )
    return [
        cut
        for cut, digest in enumerate(restored)
        if digest != hash(tuple(elements[cut : cut + window]))
    ]


def _digest_after_restoring(subject: Resumable, saved: Pipeline, window: int) -> int:
    with may_raise():
        state = saved.save()
        with subject.scope():
            return hash(tuple(map(hash, subject.restart(saved.case).load(state).take(window))))
    return 0
