"""The pipelines beyond the required ones: listed, drawn by Hypothesis, and shrunk."""

import contextlib
import math
import random
from collections.abc import Iterator

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import SetAside
from feedcheck.suites.resume import required_cases as required
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.stream_length import OWN_DATA_LIMIT
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit import MOST_RECORDS, fewer, fresh_runs, record_lists, run_of

LONG_RUN = 300
# For a quick subject: past the usual sizes of a shard or a buffer.
VERY_LONG_RUN = 4_100
_LONG_BOUNDARY_CASES = 3
_FEW_COMBINATIONS = 12
_FRESH_PIPELINES, _FRESH_CUTS = 3_000, 4


def pipelines(subject: Resumable) -> st.SearchStrategy[Cut]:
    case, stream = required.first_pipeline(subject)
    # Seeds also choose the sampled cuts: with none to sample, other seeds add little.
    varied = subject.takes_records or subject.options.cuts == "auto"
    scale = len(case.records or ()) // 5 if stream.varied else 1
    return st.builds(
        subject.case_for,
        record_lists(scale) if subject.takes_records else st.none(),
        subject.factory.strategy(),
        st.integers(0, 3 if varied else 0),
    )


def boundary_pipelines(subject: Resumable, very_long: bool = False) -> Iterator[Cut]:
    combinations = subject.factory.combinations_for(subject.trial)
    if not subject.takes_records:
        yield from (subject.case_for(None, params) for params in combinations)
        return
    first, stream = required.first_pipeline(subject)
    if not stream.ends:
        yield first  # for its far cut
    stride = math.ceil(len(combinations) / _LONG_BOUNDARY_CASES)
    groups = [
        ([run_of(VERY_LONG_RUN)] if very_long else [], [first.params, *combinations[1:2]]),
        ([run_of(3), run_of(LONG_RUN)], combinations[:2]),
        ([run_of(5)], combinations),
    ]
    # Long runs can take a slow subject's whole time, and drawn cases meet only a few combinations.
    if len(combinations) > _FEW_COMBINATIONS:
        groups.reverse()
    groups += [
        ([run_of(2), run_of(8, first=0), run_of(1), []], combinations),
        ([run_of(LONG_RUN + 1, first=0)], combinations[::-1][::stride]),
    ]
    for runs, chosen in groups:
        yield from (subject.case_for(run, params) for run in runs for params in chosen)


def boundary_for_exact(subject: Resumable) -> Iterator[Cut]:
    yield from boundary_pipelines(subject, very_long=True)
    first, stream = required.first_pipeline(subject)
    if stream.ends and subject.takes_records:
        yield required.with_records(first, MOST_RECORDS)


def fresh_cuts(subject: Resumable) -> Iterator[Cut]:
    """Each with its whole rest, where a rare record may be all that comes out wrong."""
    if not subject.takes_records or subject.options.named_cuts:
        return
    draw, combinations = random.Random(subject.trial.seed), subject.factory.combinations
    for run in fresh_runs(subject.trial.seed, _FRESH_PIPELINES, range(LONG_RUN, OWN_DATA_LIMIT)):
        case = subject.case_for(run, draw.choice(combinations))
        if is_affordable(subject, case):
            with contextlib.suppress(SetAside):
                last = required.stream_of(subject, case).last_cut
                yield from (replace(case, cut=draw.randint(0, last)) for _ in range(_FRESH_CUTS))


def smaller_pipelines(subject: Resumable, case: Cut) -> Iterator[Cut]:
    """Each keeps the cut that failed, which a sweep tries if its own cuts all hold."""
    origin = case if hasattr(case, "world_size") else case.to(Cut)
    origin = replace(origin, opened=True, ended=False, epochs_after=0, window=None)
    yield from (replace(origin, records=run) for run in fewer(case.records or []))
    yield from (replace(origin, params=params) for params in subject.factory.simpler(case.params))


def likely_length(subject: Resumable, case: Cut) -> float:
    first, stream = required.first_pipeline(subject)
    return len(case.records or ()) / len(first.records or [0]) * stream.last_cut


def is_affordable(subject: Resumable, case: Cut) -> bool:
    """A slow subject spends its time on short streams."""
    pace = required.first_pipeline(subject)[1].seconds_per_element
    return 4 * likely_length(subject, case) * pace < subject.seconds_left()
