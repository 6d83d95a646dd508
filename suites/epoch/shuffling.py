"""Finding out whether a loader shuffles, and whether its seed has any effect."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.suites.epoch.cases import Loading
from feedcheck.suites.epoch.subject import IDS_ONLY, TOO_MANY_EPOCHS, Reiterable, read_passes
from feedcheck.suites.programs.language import Argument, Move, Program
from feedcheck.toolkit import Recorder, Refused, elements_of, ids_in, run_of
from feedcheck.toolkit.frozen_elements import Id
from feedcheck.toolkit.orders import looks_shuffled

# A law stops at the first seed that satisfies it. With this many, even a shuffle of only two
# files does not fail by chance.
SEEDS = 36
_FEW_SEEDS = 6
MANY_EPOCHS = 64
# A loader that shuffles only whole shards needs enough records to have several.
_MANY_RECORDS = 5_000


def shuffles(subject: Reiterable, case: Loading) -> bool:
    """Return whether the order looks random, or depends on `seed` or the global generators."""

    def find() -> bool:
        first = None
        for seed in range(_FEW_SEEDS):
            (takes,) = subject.aside(replace(case, seed=seed), read_passes, 2, IDS_ONLY)
            orders = [subject.without_padding(ids_in(take.elements), case) for take in takes]
            first = first or orders
            if orders != first or any(is_plainly_random(order, case) for order in orders):
                return True
        return False

    # If the loader raises here, the law goes on and shows that.
    return (
        subject.probe(lambda: subject.remember(("shuffles", case.records, case.params), find))
        is not False
    )


def is_plainly_random(order: Sequence[Id], case: Loading) -> bool:
    """Return whether this order of ids looks shuffled.

    If the loader has its own data, the ids must look like dataset indices. Other keys could be in a
    random-looking order without any shuffle.
    """
    if case.records is not None:
        index = {record: place for place, record in enumerate(case.records)}
        return looks_shuffled(index[each] for each in order if each in index)
    numbers = [each for each in order if isinstance(each, int)]
    is_dense = bool(numbers) and max(numbers) - min(numbers) < 2 * len(numbers)
    return is_dense and looks_shuffled(numbers)


def ignores_its_seed(subject: Reiterable, case: Loading) -> bool:
    """Return whether no field of any element depends on `seed`, under any setting."""

    def find() -> bool:
        first: dict[str, Any] = {}
        for setting, seed in _settings_and_seeds(subject, case):
            subject.announce(setting)
            try:
                with contextlib.suppress(SetAside):
                    output = _output(subject, setting, seed)
                    if first.setdefault(repr(setting), output) != output:
                        return False
            except (CannotJudge, Violation):
                # If the outputs cannot be compared, assume that the seed has an effect.
                return False
        return True

    is_ignored = subject.remember(("ignores its seed", case.records), find)
    subject.announce(case)
    return is_ignored


def _settings_and_seeds(subject: Reiterable, case: Loading) -> Iterator[tuple[Loading, int]]:
    """Yield (case, seed) pairs. Those likeliest to show a seed's effect come first."""
    covering = subject.factory.covering()
    for params in [*covering, *subject.factory.combinations]:
        yield from ((replace(case, params=params), seed) for seed in (0, 1))
    for params in covering:
        if subject.takes_records:
            large = replace(case, params=params, records=run_of(_MANY_RECORDS))
            yield from ((large, seed) for seed in range(3))
        yield from ((replace(case, params=params), seed) for seed in range(2, SEEDS))


def _output(subject: Reiterable, case: Loading, seed: int) -> int:
    """Return a hash of the whole elements of two epochs, with the global generators fixed."""
    case = replace(case, seed=seed)
    setup = IDS_ONLY._replace(global_seed=Argument(0, "0"), keep=Recorder().freeze)
    if subject.options.endless:
        start = Move("take", 2 * len(case.records or ()) or 1_000)
        takes = subject.execute_aside(case, Program([start], setup))[0].takes
    else:
        (takes,) = subject.aside(case, read_passes, 2, setup)
    return hash(tuple(elements_of(takes)))


def seed_that_reshuffles_better(subject: Reiterable, case: Loading) -> int | None:
    """Return a seed that never repeats an order, if the case's seed repeats at least half of them.

    A loader with few possible orders repeats them under every seed. So it takes a fault in how
    the seed and the epoch are combined for one seed to repeat so much more than another.
    """

    def orders(seed: int, epochs: int) -> int:
        other = replace(case, seed=seed)
        (takes,) = subject.aside(other, read_passes, epochs, IDS_ONLY, TOO_MANY_EPOCHS)
        if len(takes) < epochs or not all(take.count for take in takes):
            raise Refused(TOO_MANY_EPOCHS)
        return len({tuple(ids_in(take.elements)) for take in takes})

    def never_repeats(seed: int) -> bool:
        key = ("never repeats", case.records, case.params, seed)
        # Most loaders with few orders show that early, which spares the long reading.
        return subject.remember(key, lambda: all(orders(seed, n) == n for n in (12, MANY_EPOCHS)))

    with contextlib.suppress(Refused):
        better = next(
            (seed for seed in range(3) if seed != case.seed and never_repeats(seed)), None
        )
        if better is not None and orders(case.seed, MANY_EPOCHS) <= MANY_EPOCHS // 2:
            return better
    return None
