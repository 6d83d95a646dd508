"""The order of a law's cases: the required cuts, long streams, then listed and drawn loaders."""

import contextlib
import functools
import random
from collections.abc import Iterable, Iterator
from typing import Any

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases, SetAside
from feedcheck.suites.programs import shrinking
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.features import Features
from feedcheck.suites.resume.long_streams import long_cases
from feedcheck.suites.resume.short_streams import first_loader, further_cuts, required_cuts
from feedcheck.suites.resume.stream_length import OWN_DATA_LIMIT
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit import fresh_runs, record_lists, run_of

_FEW_SETTINGS = 12
_TINY_LISTS = [run_of(3), run_of(2), run_of(8, first=0), run_of(1), []]
_FRESH_LOADERS, _FRESH_CUTS, _FRESH_SIZES = 3_000, 4, range(300, OWN_DATA_LIMIT)


def cases_of(features: Features) -> Cases[Resumable, Any]:
    return Cases(
        drawn_loaders,
        functools.partial(_boundary, features),
        functools.partial(_cases_for, features),
        smaller,
        _at_its_saves,
        required=functools.partial(_required, features),
        overlaps=_in_resume_epochs,
        fresh=_fresh_cuts if features.is_main else lambda _: (),
    )


def drawn_loaders(subject: Resumable) -> st.SearchStrategy[Cut]:
    first = first_loader(subject)
    scale = len(first.records or ()) // 5 if subject.stream(first).varied else 1
    # The seed also chooses the sampled cuts. Without any to sample, other seeds add little.
    has_samples = subject.takes_records or subject.options.cuts == "auto"
    records = record_lists(scale) if subject.takes_records else st.none()
    seeds = st.integers(0, 3 if has_samples else 0)
    return st.builds(subject.case_for, records, subject.factory.strategy(), seeds)


def listed_loaders(subject: Resumable, lists: Iterable[list[int]]) -> Iterator[Cut]:
    """Yield each setting of the parameters with each list of records, or with its own data."""
    settings = subject.factory.combinations_for(subject.trial)
    for records in lists if subject.takes_records else [None]:
        yield from (subject.case_for(records, params) for params in settings)


def likely_length(subject: Resumable, case: Cut) -> float:
    """Estimate the number of elements in the case's stream, without reading it."""
    first = first_loader(subject)
    return len(case.records or ()) / len(first.records or [0]) * subject.stream(first).last_cut


def is_affordable(subject: Resumable, case: Cut) -> bool:
    """Return whether there is time to read the case's stream a few times."""
    pace = subject.stream(first_loader(subject)).seconds_per_element
    return 4 * likely_length(subject, case) * pace < subject.seconds_left()


def smaller(subject: Resumable, case: Cut) -> Iterator[Cut]:
    if subject.stream(case).ends:
        # Compare the whole rest of the stream, so that more cuts can show the fault.
        case = replace(case, window=None)
    fixed = ["world_size"] if subject.in_runtime else []
    if subject.options.named_cuts:
        yield from shrinking.smaller(subject, case, [*fixed, "cut", "epoch"])
        return
    yield from shrinking.smaller(subject, case, fixed)
    # The fault may be at another cut of a smaller loader, such as its last.
    for other in shrinking.smaller_loaders(subject, case):
        subject.fully_cut.clear()
        yield _uncut(other)


def _uncut(case: Cut) -> Cut:
    """Return a case with only the records, parameters, seed and ranks of this case."""
    case = case if hasattr(case, "world_size") else case.to(Cut)
    return replace(case, cut=0, epoch=0, window=None, opened=True, ended=False, epochs_after=0)


def _variants(features: Features, subject: Resumable, cuts: Iterable[Cut]) -> Iterator[Cut]:
    for case in cuts:
        yield from features.variants(subject, case)


def _required(features: Features, subject: Resumable) -> Iterator[Cut]:
    features.require(subject)
    yield from _variants(features, subject, required_cuts(subject, features))


def _boundary(features: Features, subject: Resumable) -> Iterator[Cut]:
    short = listed_loaders(subject, [run_of(5)])
    # Long streams can take all of a slow loader's time, so many settings get their turn first.
    if len(subject.factory.combinations) > _FEW_SETTINGS:
        yield from short
    yield from long_cases(subject, features)
    yield from short
    yield from listed_loaders(subject, _TINY_LISTS)


def _cases_for(features: Features, subject: Resumable, origin: Cut) -> Iterable[Cut]:
    """Yield the law's cases for `origin`.

    A case that names no cut is expanded into many cuts. Any other case keeps its cut, which may be
    moved to the end of a stream that is too short for it.
    """
    if origin == _uncut(origin):
        # Only drawn loaders are checked for cost here. A ladder times its own sizes, and reports
        # the largest as tried.
        if not is_affordable(subject, origin):
            return ()
        return _variants(features, subject, further_cuts(subject, origin, features))
    case = origin
    if not origin.window:
        stream = subject.stream(origin)
        if stream.ends and (origin.cut > stream.last_cut or origin.ended):
            case = replace(origin, cut=stream.last_cut)
    is_the_laws_own = type(case) is not type(_uncut(case))
    return [case] if is_the_laws_own else _variants(features, subject, [case])


def _fresh_cuts(subject: Resumable) -> Iterator[Cut]:
    """Compare the whole rest of streams of other ids, in which one rare record may be wrong."""
    if not subject.takes_records or subject.options.named_cuts:
        return
    draw = random.Random(subject.trial.seed)
    for records in fresh_runs(subject.trial.seed, _FRESH_LOADERS, _FRESH_SIZES):
        case = subject.case_for(records, draw.choice(subject.factory.combinations))
        if is_affordable(subject, case):
            with contextlib.suppress(SetAside):
                last = subject.announced_stream(case).last_cut
                yield from (replace(case, cut=draw.randint(0, last)) for _ in range(_FRESH_CUTS))


def _at_its_saves(subject: Resumable, case: Cut) -> Iterator[Cut]:
    """Yield the cases of resume.exact that this case relies on."""
    for cut in case.positions():
        yield case.to(Cut, cut=cut, opened=True, ended=False, epochs_after=0)


def _in_resume_epochs(subject: Resumable, case: Cut) -> Iterator[tuple[str, Cut]]:
    """Yield the cases of resume.epochs that match a case which saves in a later epoch.

    A user who knows of a fault in later epochs has most likely declared it for that law.
    """
    if case.epoch and subject.trial.law != "resume.epochs":
        whole = replace(case, window=None)
        yield from (("resume.epochs", each) for each in _at_its_saves(subject, whole))
