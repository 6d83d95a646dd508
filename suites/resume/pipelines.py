"""The pipelines beyond the required ones: listed, drawn by Hypothesis, and on fresh records."""

import contextlib
import random
from collections.abc import Iterable, Iterator

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import SetAside
from feedcheck.suites.resume import required_cases as required
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.stream_length import OWN_DATA_LIMIT
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit import fresh_runs, record_lists

_FRESH_PIPELINES, _FRESH_CUTS = 3_000, 4
_FRESH_SIZES = range(300, OWN_DATA_LIMIT)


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


def listed_pipelines(subject: Resumable, sizes: Iterable[list[int]]) -> Iterator[Cut]:
    """Every combination of parameters with each of these runs of records, or with its own data."""
    combinations = subject.factory.combinations_for(subject.trial)
    for records in sizes if subject.takes_records else [None]:
        yield from (subject.case_for(records, params) for params in combinations)


def fresh_cuts(subject: Resumable) -> Iterator[Cut]:
    """Each with its whole rest, where a rare record may be all that comes out wrong."""
    if not subject.takes_records or subject.options.named_cuts:
        return
    draw, combinations = random.Random(subject.trial.seed), subject.factory.combinations
    for run in fresh_runs(subject.trial.seed, _FRESH_PIPELINES, _FRESH_SIZES):
        case = subject.case_for(run, draw.choice(combinations))
        if is_affordable(subject, case):
            with contextlib.suppress(SetAside):
                last = required.stream_of(subject, case).last_cut
                yield from (replace(case, cut=draw.randint(0, last)) for _ in range(_FRESH_CUTS))


def likely_length(subject: Resumable, case: Cut) -> float:
    first, stream = required.first_pipeline(subject)
    return len(case.records or ()) / len(first.records or [0]) * stream.last_cut


def is_affordable(subject: Resumable, case: Cut) -> bool:
    """A slow subject spends its time on short streams."""
    pace = required.first_pipeline(subject)[1].seconds_per_element
    return 4 * likely_length(subject, case) * pace < subject.seconds_left()
