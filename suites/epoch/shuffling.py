"""What `shuffle=auto` finds out: whether a loader shuffles, and whether its seed does anything."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.suites.epoch.cases import Loading
from feedcheck.suites.epoch.subject import Reiterable
from feedcheck.toolkit import Id, Recorder, elements_of, ids_in, looks_shuffled, run_of

# A law ends at the first seed that clears it. So many keep a shuffle of two files from failing.
SEEDS = 36
_FEW_SEEDS = 6
# A loader that shuffles only whole shards needs enough records to have several.
_MANY_RECORDS = 5_000


def shuffles(subject: Reiterable, case: Loading) -> bool:
    """Whether the order plainly looks random, or depends on `seed` or on the global generators."""

    def find() -> bool:
        first = None
        for seed in range(_FEW_SEEDS):
            with subject.aside(case, seed) as loader:
                takes = subject.passes(loader, case, 2)
            orders = [subject.without_padding(ids_in(take.elements), case) for take in takes]
            first = first or orders
            if orders != first or any(is_plainly_random(order, case) for order in orders):
                return True
        return False

    # If the loader raises here, the law goes on and shows that.
    return subject.probe(lambda: subject.remember(("shuffles", case), find)) is not False


def is_plainly_random(order: Sequence[Id], case: Loading) -> bool:
    """A loader's own ids tell only if they are indices, since keys may be in any order."""
    if case.records is not None:
        index = {record: place for place, record in enumerate(case.records)}
        return looks_shuffled(index[each] for each in order if each in index)
    numbers = [each for each in order if isinstance(each, int)]
    is_dense = bool(numbers) and max(numbers) - min(numbers) < 2 * len(numbers)
    return is_dense and looks_shuffled(numbers)


def ignores_its_seed(subject: Reiterable, case: Loading) -> bool:
    """Whether no field of any element depends on `seed`, under any of the factory's settings."""

    def find() -> bool:
        first: dict[str, Any] = {}
        for setting, seed in _settings_and_seeds(subject, case):
            subject.announce(setting)
            try:
                with contextlib.suppress(SetAside):
                    output = _output(subject, setting, seed)
                    if first.setdefault(repr(setting), output) != output:
                        return False
            except (CannotJudge, Violation):  # what cannot be compared may hold the difference
                return False
        return True

    is_ignored = subject.remember(("ignores its seed", case.records), find)
    subject.announce(case)
    return is_ignored


def _settings_and_seeds(subject: Reiterable, case: Loading) -> Iterator[tuple[Loading, int]]:
    """The likeliest to show a difference come first, since the search ends there."""
    covering = subject.factory.covering()
    for params in [*covering, *subject.factory.combinations]:
        yield from ((replace(case, params=params), seed) for seed in (0, 1))
    for params in covering:
        if subject.takes_records:
            large = replace(case, params=params, records=run_of(_MANY_RECORDS))
            yield from ((large, seed) for seed in range(3))
        yield from ((replace(case, params=params), seed) for seed in range(2, SEEDS))


def _output(subject: Reiterable, case: Loading, seed: int) -> int:
    with subject.aside(case, seed, globals_seed=0, keep=Recorder().freeze) as loader:
        if subject.options.endless:
            return hash(tuple(loader.take(2 * len(case.records or ()) or 1_000, "start").elements))
        return hash(tuple(elements_of(subject.passes(loader, case, 2))))
