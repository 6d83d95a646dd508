"""The laws about seeds, shuffles and noise. The docs show why none fails by chance."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Skip, TurnedOff, law
from feedcheck.suites.epoch import left_out, shuffling, sources
from feedcheck.suites.epoch.cases import Loading
from feedcheck.suites.epoch.laws import ONCE
from feedcheck.suites.epoch.strategies import (
    each_value,
    loadings,
    needs_each_record_once,
    with_one_left_over,
)
from feedcheck.suites.epoch.subject import Reiterable
from feedcheck.toolkit import (
    Anomaly,
    ChildGroup,
    Event,
    Id,
    IdReader,
    counted,
    exit_if,
    group_for,
    ids_in,
    other_hash_seed,
    require_address,
    run_of,
    set_epoch_hints,
    shortened,
    widest_step,
)

_ENOUGH_RECORDS = 64
_LARGE = range(_ENOUGH_RECORDS, 2 * _ENOUGH_RECORDS)
_SEEDS = shuffling.SEEDS
_REACH_RECORDS, _REACH_SEEDS_PER_RECORD = range(2, 19), 40
# Longer than most windows. So many records and positions are judged by the quarter.
_LONG_RUN = 1_100
_CHANCE = 1e-11
_FLOAT32_VALUES = 2**23
_IF_LOCAL = (
    "If it shuffles only within a buffer or a window, --set shuffle=local. How far records move "
    "is then not judged."
)
_IF_FIXED = (
    "If it is shuffled once on purpose, --set shuffle=fixed. Every epoch may then have the same "
    "batches in the same order."
)
_IF_UNSHUFFLED = (
    "If the order is not meant to depend on the seed, --set shuffle=off. A shuffle that is "
    "missing or never changes then goes unnoticed."
)


def _has_seed(subject: Reiterable) -> None:
    if not subject.takes_seed:
        raise Skip("the factory has no parameter `seed`")


def _shuffles(subject: Reiterable) -> None:
    if subject.options.shuffle == "off":
        raise TurnedOff("option shuffle is off")


def _reshuffles(subject: Reiterable) -> None:
    _shuffles(subject)
    if subject.options.shuffle == "fixed":
        raise TurnedOff("option shuffle is fixed")


def _is_unshuffled(subject: Reiterable, case: Loading) -> bool:
    return subject.options.shuffle == "auto" and not shuffling.shuffles(subject, case)


def _shuffles_by_seed(subject: Reiterable) -> None:
    _shuffles(subject)
    _has_seed(subject)


def _shuffles_in_full(subject: Reiterable) -> None:
    if subject.options.shuffle != "full":
        raise Skip(f"option shuffle is {subject.options.shuffle}, and not full")
    needs_each_record_once(subject)
    if not subject.takes_records:
        raise Skip("the factory takes no records, so it cannot be given few enough")


def _drops_after_a_shuffle(subject: Reiterable) -> None:
    if subject.options.remainder != "drop":
        raise Skip(f"option remainder is {subject.options.remainder}, so no batch is dropped")
    _reshuffles(subject)
    needs_each_record_once(subject)


def _has_noise(subject: Reiterable) -> None:
    if not subject.options.noise:
        raise Skip("option noise names no field")


def _large(subject: Reiterable) -> Iterator[Loading]:
    for case in each_value(subject, _ENOUGH_RECORDS):
        yield case
        # A batch that each lap drops or pads would shift the laps, so that no two look alike.
        if case.records and subject.options.endless and subject.options.remainder != "keep":
            lap = subject.probe(functools.partial(subject.first_pass, case))
            spare = len(case.records) % max(widest_step([lap] if lap else []), 1)
            yield replace(case, records=run_of(len(case.records) - spare))


def _small(subject: Reiterable) -> Iterator[Loading]:
    """Sizes that leave a short batch, and more of them for the simplest parameters."""
    for index, case in enumerate(each_value(subject)):
        sizes = [7] if index else [3, 8, 17, _LONG_RUN]
        yield from (replace(case, records=run_of(size)) for size in sizes)


@law("epoch.repeatable", loadings(applies=_has_seed, sizes=_large, records=_LARGE), needs=ONCE)
def repeatable(subject: Reiterable, case: Loading) -> None:
    """One seed gives the same passes in another interpreter, with other hash and global seeds."""
    require_address(subject.trial)
    here, environments = _three_passes(subject, case, 0), [other_hash_seed(0)]
    group = group_for("epoch.repeatable", lambda: ChildGroup(environments))
    (there,) = subject.in_processes(group, environments, _three_passes, [(case, 1009)])
    for expected, got in zip(here, there, strict=True):
        got = replace(got, elements=got.elements[::-1]) if subject.sabotaged else got
        details = [f"This is epoch {got.epoch}. The second row is from the other interpreter."]
        subject.recorder.require_same([expected], [got], details=details)


def _three_passes(subject: Reiterable, case: Loading, globals_seed: int) -> list[Event]:
    loader = subject.build(case, globals_seed=globals_seed)
    try:
        return subject.passes(loader, case, 3)
    finally:
        loader.close()


@law("epoch.seed", loadings(applies=_shuffles_by_seed, sizes=_large, records=_LARGE), needs=ONCE)
def seed(subject: Reiterable, case: Loading) -> None:
    """The seed matters, in each of the first three epochs."""
    is_unshuffled = _is_unshuffled(subject, case)
    if is_unshuffled and not shuffling.ignores_its_seed(subject, case):
        raise SetAside("it does not shuffle, and uses its seed for something else")
    first: list[list[Id]] = []
    stuck = [0, 1, 2]
    for index, orders in enumerate(subject.orders(case, _SEEDS, 3, same_globals=True)):
        first = first or (orders if is_unshuffled else _long_enough(subject, case, orders))
        if not (
            stuck := [e for e in stuck if e < len(orders) and orders[e] == first[e]]
        ) or _is_control(subject, index):
            break
    wrong = None
    if stuck:
        summary = f"{_SEEDS} seeds give epoch {stuck[0]} one order"
        if is_unshuffled:
            summary = "the factory takes a seed, but nothing that it yields depends on it"
        wrong = Anomaly("not-random", summary, [_shown(first[stuck[0]]), _IF_UNSHUFFLED])
    same = "any(len({*map(str, epoch)}) == 1 for epoch in zip(*found))"
    found = f"found = [orders(seed) for seed in range({_SEEDS})]"
    subject.recorder.require(wrong, f"{found}\n{exit_if(same, 'the seed does not matter')}")


@law("epoch.reshuffle", loadings(applies=_reshuffles, sizes=_large, records=_LARGE), needs=ONCE)
def reshuffle(subject: Reiterable, case: Loading) -> None:
    """No two of the first four epochs have one order."""
    if _is_unshuffled(subject, case):
        raise SetAside("the loader does not seem to shuffle")
    pairs = list(itertools.combinations(range(4), 2))
    for index, orders in enumerate(subject.orders(case, _SEEDS, 4)):
        if index == 0:
            _long_enough(subject, case, orders)
        pairs = [(a, b) for a, b in pairs if b < len(orders) and orders[a] == orders[b]]
        if not pairs or _is_control(subject, index):
            break
    wrong = None
    if pairs:
        summary = "epochs {} and {} have one order, whatever the seed".format(*pairs[0])
        how = "Does the epoch reach the shuffle, also in workers that persist?"
        details = [_shown(orders[pairs[0][0]]), how, *set_epoch_hints(subject.options.trainer)]
        if subject.options.endless:
            summary = summary.replace("epochs", "laps")
            details[1:] = ["Does the stream shuffle again, with another seed, when a lap ends?"]
        wrong = Anomaly("not-random", summary, [*details, _IF_FIXED])
    same = "any(a == b for a, b in itertools.combinations(zip(*found), 2))"
    found = f"found = [orders(seed) for seed in range({_SEEDS})]"
    subject.recorder.require(wrong, f"{found}\n{exit_if(same, 'two epochs have one order')}")


@law(
    "epoch.tail",
    loadings(with_one_left_over, _drops_after_a_shuffle, sizes=_large, records=_LARGE),
    needs=[*ONCE, "epoch.reshuffle"],
)
def tail(subject: Reiterable, case: Loading) -> None:
    """A loader that shuffles and drops its last batch does not drop the same record in every
    epoch.
    """
    if _is_unshuffled(subject, case):
        raise SetAside("the loader does not seem to shuffle")
    left_out.require_each_record_some_time(subject, case, "not-random")


@law(
    "epoch.reach",
    loadings(applies=_shuffles_in_full, sizes=_small, records=_REACH_RECORDS),
    needs=ONCE,
)
def reach(subject: Reiterable, case: Loading) -> None:
    """Any record can come at any position."""
    records = case.records or []
    if len(records) > _REACH_RECORDS[-1]:
        _reach_by_quarters(subject, case, records)
        return
    seeds, met = _REACH_SEEDS_PER_RECORD * len(records), set[tuple[int, Id]]()
    for index, (order,) in enumerate(subject.orders(case, seeds, 1)):
        met.update(enumerate(order[: len(records)]))
        places, came = ({*side} for side in zip(*met, strict=True)) if met else (set(), set())
        is_subset = subject.options.remainder == "subset" or not came <= {*records}
        wanted = sorted(came, key=repr) if is_subset else records
        never = [(p, record) for p in sorted(places) for record in wanted if (p, record) not in met]
        if not never or _is_control(subject, index):
            break
    wrong = None
    if never:
        summary = f"record {never[0][1]!r} never comes at position {never[0][0]}"
        details = [
            f"In {seeds:,} seeds, {counted(len(never), 'pair')} of record and position never met.",
            _IF_LOCAL,
        ]
        if absent := [record for record in wanted if record not in came]:
            summary = f"record {absent[0]!r} never comes, under any of {seeds:,} seeds"
            details = ["If a short last batch is dropped, shuffle first and drop it then."]
        wrong = Anomaly("not-random", summary, details)
    found = f"met = {{pair for seed in range({seeds}) for pair in enumerate(orders(seed)[0])}}"
    missing = f"never := {{(p, r) for p in range({len(places)}) for r in {wanted}}} - met"
    check = exit_if(missing, "these positions never have these records: {sorted(never)}")
    subject.recorder.require(wrong, f"{found}\n{check}")


def _reach_by_quarters(subject: Reiterable, case: Loading, records: list[int]) -> None:
    """A window that is larger than the small cases shows only in a long pass."""
    seeds, met = _REACH_SEEDS_PER_RECORD * 4, set[tuple[int, int]]()
    for index, (order,) in enumerate(subject.orders(case, seeds, 1)):
        if not {*order} <= {*records}:
            raise SetAside("ids that are not the records say nothing of where they began")
        met |= sources.quarters_met(records, order)
        never = sources.quarters_never_met(met)
        if not never or _is_control(subject, index):
            break
    wrong = None
    if never:
        summary = "quarter {} of the records never reaches quarter {} of a pass".format(*never[0])
        wrong = Anomaly("not-random", summary, [_IF_LOCAL])
    met_in = f"quarters_met(records, orders(seed)[0]) for seed in range({seeds})"
    check = exit_if(f"never := quarters_never_met(set().union(*({met_in})))", "never: {never}")
    subject.recorder.require(wrong, check)


@law("epoch.noise", loadings(applies=_has_noise, sizes=_large, records=_LARGE), needs=ONCE)
def noise(subject: Reiterable, case: Loading) -> None:
    """Random augmentation is not repeated between records, workers or epochs."""
    path, recorder = subject.options.noise, subject.recorder
    read_ids = IdReader(subject.options.id_field, recorder.history.kinds)
    # The key is the epoch and the record, since a record that pads a batch may keep its noise.
    by_record: dict[tuple[int, Id], Any] = {}

    def keep(element: Any) -> Any:
        ids = read_ids(element)
        for record, draw in _paired(ids_in([ids]), _draws(element, path, ids)):
            if subject.without_padding([record], case):
                by_record[loader.epoch, record] = draw
        return ids

    loader = subject.build(case, keep=keep)
    takes = subject.passes(loader, case, 3)
    if subject.sabotaged:
        by_record = {(e, n): by_record.get((0, n), draw) for (e, n), draw in by_record.items()}
    counts, limit = Counter(by_record.values()), _repeats_beyond_chance(len(by_record))
    wrong = None
    if (repeats := len(by_record) - len(counts)) >= limit:
        draw = counts.most_common(1)[0][0]
        places = [f"record {n!r} in epoch {e}" for (e, n), d in by_record.items() if d == draw]
        example = f"{shortened(str([*draw]), 60)} is the noise of {' and of '.join(places[:3])}"
        how = "Is a generator seeded alike in every worker or epoch, or copied by a fork?"
        wrong = Anomaly("not-random", f"{counted(repeats, 'value')} of noise recur", [example, how])
    for take in takes:
        part = (
            f"itertools.islice(iterator, {take.count})" if subject.options.endless else "iterator"
        )
        take.code = f"[draws_in(each, {path!r}, len(take([each], 1)[0])) for each in {part}]"
    recorder.note(f"sum({' + '.join(take.name for take in takes)}, [])", name="draws")
    check = exit_if(f"len(draws) - len(set(draws)) >= {limit}", "noise recurs: {sorted(draws)}")
    recorder.require(wrong, check)


def _draws(element: Any, path: str, ids: Any) -> list[tuple[float, ...]]:
    draws = sources.draws_in(element, path, len(ids_in([ids])))
    if not draws and ids_in([ids]):
        raise CannotJudge(
            f"option noise is {path!r}, but {shortened(repr(element), 120)} has none."
        )
    if kinds := {type(leaf).__name__ for draw in draws for leaf in draw} - {"float"}:
        raise CannotJudge(
            f"option noise names {path!r}, which holds {kinds.pop()} values. Those repeat by "
            "chance: name a field with a random float."
        )
    if "float16" in repr(element) and all(len(draw) < 3 for draw in draws):
        raise CannotJudge("16-bit floats repeat by chance: give option noise a float32 field.")
    return draws


def _paired(ids: list[Id], draws: list[Any]) -> Iterator[tuple[Id, Any]]:
    return zip(ids if len(ids) == len(draws) else ids[:1], draws, strict=False)


def _repeats_beyond_chance(values: int) -> int:
    """Three, or as many more as float32 needs where there are very many values."""
    mean = values**2 / 2 / _FLOAT32_VALUES
    counts = itertools.count(max(3, math.ceil(2 * mean)))
    limit = math.log(_CHANCE)
    return next(k for k in counts if k * math.log(mean or 1e-9) - math.lgamma(k + 1) < limit)


def _is_control(subject: Reiterable, index: int) -> bool:
    """A sabotaged order is the same for every seed, so two show as much as all."""
    return subject.sabotaged and index > 0


def _long_enough(subject: Reiterable, case: Loading, orders: list[list[Id]]) -> list[list[Id]]:
    fewest = _ENOUGH_RECORDS // 4 if subject.takes_records else _ENOUGH_RECORDS
    is_enough = len({*orders[0]}) >= fewest or shuffling.is_plainly_random(orders[0], case)
    if not (is_enough or subject.recorder.raised):
        raise SetAside(f"an order of fewer than {fewest} records may recur by chance")
    return orders


def _shown(order: list[Id]) -> str:
    return f"The order begins with {', '.join(map(str, order[:8]))}."
