"""What the searches of the mix laws share: the factory's settings, drawing and shrinking."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases, SetAside
from feedcheck.core.exceptions import Refused
from feedcheck.suites.mix.cases import Mixture, as_weights
from feedcheck.suites.mix.subject import Mixer, Outline

C = TypeVar("C", bound=Mixture)

# A factory may insist on its own number of sources, so the first that it accepts is used.
_SOURCE_COUNTS = (3, 2, 4, 5, 6, 7, 8)
# The share of a law's time that each ladder gets, and that the generated cases get together.
SHARE = 0.008


class Setting(NamedTuple):
    """The drawn parameters of a factory, with a number of sources that the factory accepts."""

    params: dict[str, Any]
    sources: int


def outline_of(subject: Mixer, params: dict[str, Any], sources: int) -> Outline:
    """Return the mixer's outline, or a default one if the mixer raises.

    The law's own case then reports the exception.
    """
    subject.announce(subject.first_case(params, sources))
    return subject.probe(functools.partial(subject.outline, params, sources)) or Outline("", 1, [])


def _accepted_sources(subject: Mixer, params: dict[str, Any]) -> int:
    refusals = []
    for count in _SOURCE_COUNTS:
        try:
            outline_of(subject, params, count)
        except Refused as refusal:
            refusals.append(refusal)
        else:
            return count
    raise refusals[0]


def required_settings(subject: Mixer) -> Iterator[Setting]:
    """Yield enough settings to use each listed value of each parameter."""
    found = subject.sized_combinations(functools.partial(_accepted_sources, subject))
    return itertools.starmap(Setting, found)


def other_settings(subject: Mixer) -> Iterator[Setting]:
    """Yield the other combinations of parameters, for as long as there is time."""
    until = time.monotonic() + 4 * SHARE * subject.trial.seconds
    for params in subject.factory.combinations_for(subject.trial):
        if time.monotonic() > until:
            if len(subject.factory.combinations) > len(subject.factory.covering()):
                subject.not_reached("every combination of the factory's parameters")
            return
        with contextlib.suppress(Refused):
            yield Setting(params, _accepted_sources(subject, params))


def world_sizes(subject: Mixer, *several: int) -> list[int]:
    return [1, *several] if subject.takes_ranks else [1]


def search(
    required: Callable[[Mixer], Iterable[C]],
    boundary: Callable[[Mixer], Iterable[C]],
    drafted: Callable[[Mixer, dict[str, Any], list[float], int], C],
    fitted: Callable[[C, int], C],
) -> Cases[Mixer, C]:
    """Return the cases of a law.

    `drafted` makes a case from parameters, weights and a world size. Only a run can tell how many
    records a step of all ranks has, and `fitted` then makes the sources large enough for that.
    """

    def fit(subject: Mixer, case: C) -> C:
        batch_size = outline_of(subject, case.params, len(case.sizes)).batch_size
        return fitted(case, batch_size * case.world_size * subject.options.replicas)

    def fitted_required(subject: Mixer) -> Iterator[C]:
        for case in required(subject):
            with contextlib.suppress(SetAside):  # The factory refuses this number of sources.
                yield fit(subject, case)

    def timed_boundary(subject: Mixer) -> Iterator[C]:
        for case in boundary(subject):
            subject.extras_since = None  # The boundary cases keep to their own time.
            yield case

    def strategy(subject: Mixer) -> st.SearchStrategy[C]:
        cuts = st.sets(st.integers(1, 9), min_size=1, max_size=5).map(sorted)
        weights = cuts.map(
            lambda own: as_weights([10 * (b - a) for a, b in itertools.pairwise([0, *own, 10])])
        )
        ranks = st.sampled_from(world_sizes(subject, 2, 4))
        drawn = st.tuples(subject.factory.strategy(), weights, ranks)
        return drawn.map(lambda each: drafted(subject, *each))

    def sweep(subject: Mixer, case: C) -> Iterator[C]:
        if subject.has_time_for_more(SHARE):
            yield fit(subject, case)

    def smaller(subject: Mixer, case: C) -> Iterator[C]:
        yield from (replace(case, world_size=n) for n in (1, 2) if n < case.world_size)
        yield from (replace(case, params=each) for each in subject.factory.simpler(case.params))

    return Cases(strategy, timed_boundary, sweep, smaller, required=fitted_required)
