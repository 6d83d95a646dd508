"""The laws about seeds and shuffles. The docs show why none of them fails by chance."""

import functools
import itertools
from collections.abc import Iterator

from msgspec.structs import replace

from feedcheck.core import SetAside, Skip, TurnedOff, law
from feedcheck.core.child_group import ChildGroup, group_for, other_hash_seed, require_address
from feedcheck.core.phrases import counted
from feedcheck.suites.epoch import left_out, shuffling, sources
from feedcheck.suites.epoch.cases import Loading
from feedcheck.suites.epoch.laws import ONCE
from feedcheck.suites.epoch.search import (
    cases_of,
    needs_each_record_once,
    required_loaders,
    with_one_left_over,
)
from feedcheck.suites.epoch.shuffling import MANY_EPOCHS, SEEDS
from feedcheck.suites.epoch.subject import IDS_ONLY, REQUIRED_PASSES, Reiterable, read_passes
from feedcheck.suites.programs.language import Argument
from feedcheck.suites.programs.sizing import LONG_RUN
from feedcheck.toolkit import Anomaly, run_of
from feedcheck.toolkit.frozen_elements import Id
from feedcheck.toolkit.id_checks import widest_step
from feedcheck.toolkit.script_helpers import exit_if
from feedcheck.toolkit.trainers import set_epoch_hints

# Two shuffles of this many records never agree by chance.
_ENOUGH_RECORDS = 64
LARGE = range(_ENOUGH_RECORDS, 2 * _ENOUGH_RECORDS)
_REACH_RECORDS, _REACH_SEEDS_PER_RECORD = range(2, 19), 40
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


def large_loaders(subject: Reiterable) -> Iterator[Loading]:
    for case in required_loaders(subject, _ENOUGH_RECORDS):
        yield case
        # A batch that each lap drops or pads would shift the laps, so that no two look alike.
        if case.records and subject.options.endless and subject.options.remainder != "keep":
            lap = subject.probe(functools.partial(subject.first_pass, case))
            spare = len(case.records) % max(widest_step([lap] if lap else []), 1)
            yield replace(case, records=run_of(len(case.records) - spare))


def _small(subject: Reiterable) -> Iterator[Loading]:
    """Yield sizes that leave a short last batch, and more of them for the first setting."""
    for index, case in enumerate(required_loaders(subject)):
        sizes = [7] if index else [3, 8, 17, LONG_RUN]
        yield from (replace(case, records=run_of(size)) for size in sizes)


@law("epoch.repeatable", cases_of(_has_seed, sizes=large_loaders, records=LARGE), needs=ONCE)
def repeatable(subject: Reiterable, case: Loading) -> None:
    """One seed gives the same passes in another interpreter, with other hash and global seeds."""
    require_address(subject.trial)
    here = subject.passes(case, REQUIRED_PASSES, IDS_ONLY._replace(global_seed=Argument(0, "0")))
    elsewhere = subject.setup_for(case)._replace(global_seed=Argument(1009, "1009"))
    environments, call = [other_hash_seed(0)], (case, None, read_passes, REQUIRED_PASSES, elsewhere)
    group = group_for("epoch.repeatable", lambda: ChildGroup(environments))
    (there,) = subject.in_processes(group, environments, Reiterable.on_rank, [call])
    for expected, got in zip(here, there, strict=False):
        details = [f"This is epoch {got.epoch}. The second row is from the other interpreter."]
        subject.recorder.require_same([expected], [got], details=details)


@law(
    "epoch.seed",
    cases_of(_shuffles_by_seed, sizes=large_loaders, records=LARGE, uses_the_seed=False),
    needs=ONCE,
)
def seed(subject: Reiterable, case: Loading) -> None:
    """The seed matters, in each of the first three epochs."""
    is_unshuffled = _is_unshuffled(subject, case)
    if is_unshuffled and not shuffling.ignores_its_seed(subject, case):
        raise SetAside("the loader does not shuffle, and uses its seed for something else")
    by_seed = subject.orders(case, range(SEEDS), REQUIRED_PASSES, same_globals=True)
    first = next(by_seed)
    if not is_unshuffled:
        _require_enough_records(subject, case, first[0])
    stuck = [*range(len(first))]
    for orders in by_seed:
        stuck = [epoch for epoch in stuck if epoch < len(orders) and orders[epoch] == first[epoch]]
        if not stuck:
            break
    anomaly = None
    if stuck:
        summary = f"{SEEDS} seeds give epoch {stuck[0]} one order"
        if is_unshuffled:
            summary = "the factory takes a seed, but nothing that it yields depends on it"
        anomaly = Anomaly("not-random", summary, [_shown(first[stuck[0]]), _IF_UNSHUFFLED])
        anomaly.cause = "" if len(stuck) == len(first) else "one-epoch"
    same = "any(len({*map(str, epoch)}) == 1 for epoch in zip(*found))"
    found = f"found = [orders(seed) for seed in range({SEEDS})]"
    subject.recorder.require(anomaly, f"{found}\n{exit_if(same, 'the seed does not matter')}")


@law("epoch.reshuffle", cases_of(_reshuffles, sizes=large_loaders, records=LARGE), needs=ONCE)
def reshuffle(subject: Reiterable, case: Loading) -> None:
    """No two of the first four epochs have one order."""
    if _is_unshuffled(subject, case):
        raise SetAside("the loader does not seem to shuffle")
    by_seed = subject.orders(case, [*dict.fromkeys([case.seed, *range(SEEDS)])], 4)
    first, unit = next(by_seed), "laps" if subject.options.endless else "epochs"
    _require_enough_records(subject, case, first[0])
    pairs = itertools.combinations(range(len(first)), 2)
    always = repeats = [(a, b) for a, b in pairs if first[a] == first[b]]
    while always and (orders := next(by_seed, None)):
        always = [(a, b) for a, b in always if b < len(orders) and orders[a] == orders[b]]
    anomaly, seeds = None, f"range({SEEDS})"
    if always:
        summary = "{} {} and {} have one order, whatever the seed".format(unit, *always[0])
        hints = [] if subject.options.endless else set_epoch_hints(subject.options.trainer)
        anomaly = Anomaly("not-random", summary, [_shown(first[always[0][0]]), *hints, _IF_FIXED])
        if subject.options.endless:
            anomaly.cause = "laps"
        elif len(always) < 6:
            anomaly.cause = "some-epochs"
    elif repeats and (better := shuffling.seed_that_reshuffles_better(subject, case)) is not None:
        summary = "{} {} and {} have one order with seed {}".format(unit, *repeats[0], case.seed)
        evidence = (
            f"That is no accident: in {MANY_EPOCHS} {unit}, seed {better} never repeats an order, "
            f"and seed {case.seed} has at most {MANY_EPOCHS // 2} different orders."
        )
        anomaly, seeds = (
            Anomaly("not-random", summary, [evidence], cause="one-seed"),
            f"[{case.seed}]",
        )
    same = "any(a == b for a, b in itertools.combinations(zip(*found), 2))"
    found = f"found = [orders(seed) for seed in {seeds}]"
    subject.recorder.require(anomaly, f"{found}\n{exit_if(same, 'two epochs have one order')}")


@law(
    "epoch.tail",
    cases_of(_drops_after_a_shuffle, with_one_left_over, sizes=large_loaders, records=LARGE),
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
    cases_of(_shuffles_in_full, sizes=_small, records=_REACH_RECORDS, uses_the_seed=False),
    needs=ONCE,
)
def reach(subject: Reiterable, case: Loading) -> None:
    """Any record can come at any position."""
    records = case.records or []
    if len(records) > _REACH_RECORDS[-1]:
        _reach_by_quarters(subject, case, records)
        return
    seeds, met = _REACH_SEEDS_PER_RECORD * len(records), set[tuple[int, Id]]()
    for (order,) in subject.orders(case, range(seeds), 1):
        met.update(enumerate(order[: len(records)]))
        places, came = ({*side} for side in zip(*met, strict=True)) if met else (set(), set())
        is_subset = subject.options.remainder == "subset" or not came <= {*records}
        wanted = sorted(came, key=repr) if is_subset else records
        never = [(p, record) for p in sorted(places) for record in wanted if (p, record) not in met]
        if not never:
            break
    anomaly = None
    if never:
        summary = f"record {never[0][1]!r} never comes at position {never[0][0]}"
        details = [
            f"In {seeds:,} seeds, {counted(len(never), 'pair')} of record and position never met.",
            _IF_LOCAL,
        ]
        if absent := [record for record in wanted if record not in came]:
            summary = f"record {absent[0]!r} never comes, under any of {seeds:,} seeds"
            details = ["If a short last batch is dropped, shuffle first and drop it then."]
        anomaly = Anomaly("not-random", summary, details)
    found = f"met = {{pair for seed in range({seeds}) for pair in enumerate(orders(seed)[0])}}"
    missing = f"never := {{(p, r) for p in range({len(places)}) for r in {wanted}}} - met"
    check = exit_if(missing, "these positions never have these records: {sorted(never)}")
    subject.recorder.require(anomaly, f"{found}\n{check}")


def _reach_by_quarters(subject: Reiterable, case: Loading, records: list[int]) -> None:
    """Check that records from each quarter of the source can reach each quarter of a long pass.

    The small cases would miss a shuffle window that is larger than their datasets.
    """
    seeds, met = _REACH_SEEDS_PER_RECORD * 4, set[tuple[int, int]]()
    for (order,) in subject.orders(case, range(seeds), 1):
        if not {*order} <= {*records}:
            raise SetAside("the ids are not the records, so their places in the source are unknown")
        met |= sources.quarters_met(records, order)
        never = sources.quarters_never_met(met)
        if not never:
            break
    anomaly = None
    if never:
        summary = "quarter {} of the records never reaches quarter {} of a pass".format(*never[0])
        anomaly = Anomaly("not-random", summary, [_IF_LOCAL])
    met_in = f"quarters_met(records, orders(seed)[0]) for seed in range({seeds})"
    check = exit_if(f"never := quarters_never_met(set().union(*({met_in})))", "never: {never}")
    subject.recorder.require(anomaly, check)


def _require_enough_records(subject: Reiterable, case: Loading, order: list[Id]) -> None:
    fewest = _ENOUGH_RECORDS // 4 if subject.takes_records else _ENOUGH_RECORDS
    is_enough = len({*order}) >= fewest or shuffling.is_plainly_random(order, case)
    if not (is_enough or subject.recorder.raised):
        raise SetAside(f"an order of fewer than {fewest} records may recur by chance")


def _shown(order: list[Id]) -> str:
    return f"The order begins with {', '.join(map(str, order[:8]))}."
