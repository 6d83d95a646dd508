"""The law about a change of world size in the middle of an epoch, and its cases."""

import contextlib
import dataclasses
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import CannotJudge, Cases, SetAside, Skip, law
from feedcheck.suites.partition import strategies
from feedcheck.suites.partition.cases import Change, Options, Rescaling, Split
from feedcheck.suites.partition.dimensions import ladders_of
from feedcheck.suites.partition.laws import hosts, note_seen, require
from feedcheck.suites.partition.reading import limit_for, read_ids
from feedcheck.suites.partition.replicas import one_of_each_group
from feedcheck.suites.partition.required_cases import require_law_to_apply, sized, split_of
from feedcheck.suites.partition.subject import Partitioned
from feedcheck.suites.resume.training_run import Run
from feedcheck.toolkit import (
    MOST_RECORDS,
    Event,
    NothingCompared,
    State,
    each_record_once,
    exit_if_lost,
    exit_if_repeated,
    fewer,
    led_job_size,
    run_of,
    unknown,
    widest_step,
)

_PAIRS = [(2, 4), (4, 2), (2, 3), (3, 2), (1, 2), (2, 1), (3, 5), (8, 7)]
_CHAINS = [(2, 3, 2), (3, 1, 4), (2, 4, 1, 2)]
_SWEPT_RECORDS, _SWEPT_STEPS, _LONG_RUN = 64, 8, 1_031
# The tops of the ladders.
_MANY_CHANGES, _MANY_STEPS, _MANY_RANKS = 16, 256, 16


class _Read(NamedTuple):
    """What one rank of one job read."""

    take: Event
    # Unless it is the last job: its state, and whether it had more to read.
    state: State | None = None
    goes_on: bool = False
    # In the last job, if the loader has epochs.
    next_epoch: Event | None = None


def _case(
    subject: Partitioned, base: Split, sizes: Sequence[int], steps: Sequence[int], draw: int = 0
) -> Rescaling:
    """`draw` chooses the parameters that are redrawn. With 0, they stay as they are."""
    most, others = subject.fixed_size or max(sizes), subject.factory.combinations
    sizes = [min(size, most) for size in sizes]
    if len({*sizes}) == 1:
        sizes[0] -= sizes[0] > 1
    choose, redraw = random.Random(draw).choice, subject.options.redraw
    changes = [
        Change(count, size, {name: choose(others)[name] for name in redraw if draw})
        for count, size in zip(itertools.cycle(steps), sizes[1:])
    ]
    return base.to(Rescaling, world_size=sizes[0], changes=changes)


def _required(subject: Partitioned) -> Iterator[Rescaling]:
    require_law_to_apply(subject)
    for name in (name for name in subject.options.redraw if name not in subject.factory.drawn):
        raise CannotJudge(f"option redraw: {unknown('parameter', name, subject.factory.drawn)}")
    if subject.in_runtime and led_job_size():
        raise Skip("torchrun has started a fixed number of ranks", unavailable=True)
    most = subject.fixed_size or 4
    found = subject.sized_combinations(lambda params: sized(subject, params, most), in_pairs=True)
    for index, (params, count) in enumerate(found):
        even = split_of(subject, 2 * count, params, most)
        odd = split_of(subject, 2 * count + 1, params, most)
        for number, pair in enumerate(_PAIRS if index == 0 else _PAIRS[:4:3]):
            base, draw = (even, odd)[number % 2], number if subject.options.redraw else 0
            late, size = 1, min(pair[0], subject.fixed_size or pair[0])
            with contextlib.suppress(SetAside):
                late = min(subject.probed_steps(replace(base, world_size=size)) or [2]) - 1
            places = [1, 2, max(late, 1)]
            for steps in dict.fromkeys(places if number else [*places, 0]):
                yield _case(subject, base, pair, [steps], draw)
        for draw, chain in enumerate(_CHAINS[: 3 if index == 0 else 1]):
            yield _case(subject, even, chain, [1, 2, 0], draw)
        if index == 0:
            yield _case(subject, replace(odd, epoch=1), _PAIRS[0], [2])
            yield _case(subject, replace(even, epoch=2), _CHAINS[0], [1])
        if index == 0 and odd.records and len(odd.records) < _LONG_RUN:
            long = replace(odd, records=run_of(_LONG_RUN))
            yield _case(subject, long, _PAIRS[2], [_LONG_RUN // len(odd.records) * 3])


def _larger(subject: Partitioned) -> Iterator[Rescaling]:
    """More changes in one epoch, more steps before a change, and more ranks."""
    for ladders in ladders_of(subject):
        for count in ladders.climb("rescales", _MANY_CHANGES, 4 * _MANY_CHANGES):
            sizes = [2 + number % 2 for number in range(count + 1)]
            yield _case(subject, ladders.on_ranks(3, count // 2 + 1), sizes, [1])
        if not subject.takes_records:
            continue
        for steps in ladders.climb("steps before a rescale", _MANY_STEPS, MOST_RECORDS // 4):
            yield _case(subject, ladders.on_ranks(3, steps // 2 + 1), _PAIRS[2], [steps])
        if not subject.fixed_size:
            for size in ladders.climb("ranks", _MANY_RANKS, 8 * _MANY_RANKS):
                for pair in [(size, 2), (2, size)]:
                    yield _case(subject, ladders.on_ranks(size + 2), pair, [1])


def _boundary(subject: Partitioned) -> Iterator[Rescaling]:
    yield from _larger(subject)
    # Faults of rounding show only at rare sizes.
    combinations = subject.factory.combinations_for(subject.trial)
    sizes = range(2, _SWEPT_RECORDS + 1) if subject.takes_records else [0]
    grid = [*itertools.product(sizes, range(1, _SWEPT_STEPS + 1), _PAIRS[:4])]
    grid = [each for each in grid if not each[0] or each[1] * each[2][0] < each[0]]
    random.Random(0).shuffle(grid)  # so that a slow subject still meets all kinds
    for index, (count, steps, pair) in enumerate(grid):
        base = split_of(subject, count, combinations[index % len(combinations)], 1)
        yield _case(subject, base, pair, [steps], index % 3)


def _strategy(subject: Partitioned) -> st.SearchStrategy[Rescaling]:
    sizes = st.lists(st.integers(1, 8), min_size=2, max_size=4).filter(lambda s: len({*s}) > 1)
    steps = st.lists(st.integers(0, _SWEPT_STEPS), min_size=1, max_size=3)
    base = strategies.splits().strategy(subject)
    return st.builds(_case, st.just(subject), base, sizes, steps, st.integers(0, 3))


def _smaller(subject: Partitioned, case: Rescaling) -> Iterator[Rescaling]:
    for index, change in enumerate(case.changes):
        simpler = [replace(change, steps=n) for n in {1, change.steps // 2} if n < change.steps]
        if change.params:
            simpler.append(replace(change, params={}))
        choices = [[each] for each in simpler]
        for instead in [[], *choices] if len(case.changes) > 1 else choices:
            yield replace(
                case, changes=[*case.changes[:index], *instead, *case.changes[index + 1 :]]
            )
    yield from (replace(case, records=records) for records in fewer(case.records or []))
    yield from (replace(case, params=each) for each in subject.factory.simpler(case.params))
    if case.epoch:
        yield replace(case, epoch=0)


def _off(options: Options) -> str:
    return "opt-in: turn it on with --set rescale=rank0 or all" if options.rescale == "off" else ""


CASES = Cases(_strategy, _boundary, smaller=_smaller, premises=lambda *_: (), required=_required)


@law("partition.rescale", CASES, hosts=hosts, off=_off)
def rescale(subject: Partitioned, case: Rescaling) -> None:
    """After a save and a change of world size, that epoch and the next have every record once."""
    options, takes, slack = subject.options, list[Event](), 0
    job, state = case.to(Split, world_size=case.world_size), None
    for number, change in enumerate([*case.changes, None], 1):
        answers = subject.on_every_rank(job, _one_job, number, state, change and change.steps)
        own = one_of_each_group(subject, [answer.take for answer in answers])
        takes += own
        slack += max(widest_step(own) or widest_step(takes), 1) * job.world_size * options.tail - 1
        if change is None:
            break
        goes_on = any(answer.goes_on for answer in answers)
        if not subject.recorder.raised and (any(take.ended for take in own) or not goes_on):
            raise NothingCompared("a rank has too few steps")
        state = _handed_on(subject, [answer.state for answer in answers])
        job = replace(job, world_size=change.world_size, params=job.params | change.params)
    if options.remainder == "drop" and not widest_step(own):
        slack += subject.usual_width(job) * job.world_size * options.tail
    _require_once(subject, job, takes, slack, options.may_lose * len(case.changes))
    following = [answer.next_epoch for answer in answers if answer.next_epoch]
    if any(take.count for take in following) or (following and _has_a_second_epoch(subject, job)):
        following = one_of_each_group(subject, following)
        width = max(widest_step([*takes, *following]), 1)
        if options.remainder == "drop":
            width = max(width, subject.usual_width(job))
        slack = width * job.world_size * options.tail - 1
        _require_once(subject, job, following, slack, where=" in the epoch after the rescale")


def _has_a_second_epoch(subject: Partitioned, job: Split) -> bool:
    return any(take.count for take in subject.aside(replace(job, epoch=1), read_ids, False))


def _require_once(
    subject: Partitioned, job: Split, takes: list[Event], slack: int, loss: int = 0, where: str = ""
) -> None:
    """`slack` is how many records option `remainder` excuses, and `loss` how many more may go."""
    options = subject.options
    records = [each for each in subject.records_of(job, takes) if not options.is_padding(each)]
    may_lose = loss + slack if options.remainder == "drop" else loss
    may_repeat = slack if options.remainder == "pad" else 0
    if anomaly := each_record_once(takes, records, may_lose, may_repeat):
        anomaly.summary += where
    note_seen(subject, job, records, takes)
    check = f"{exit_if_lost(may_lose)}\n{exit_if_repeated(may_repeat)}"
    require(subject, job, takes, anomaly, check)


def _one_job(run: Run, number: int, state: State | None, steps: int | None) -> _Read:
    run.keeps_ids_only, recorder, name = True, run.recorder, f"job_{number}_rank_{run.rank}"
    if state is None:
        pipeline = run.start_epoch("")
    else:  # each rank reads the checkpoint for itself
        pipeline = run.start("", life=number).load(state.through(recorder, "copy", rank=run.rank))
    take = pipeline.open().take(limit_for(run.case) if steps is None else steps, name)
    take.words = f"job {number},"
    if steps is None or take.ended:
        if steps is None and not (take.ended or recorder.raised):
            raise CannotJudge("after a rescale, a rank's stream does not end. Give it one epoch.")
        following = None
        if steps is None and pipeline.has_epochs:
            following = pipeline.next_epoch().take(limit_for(run.case), f"next_rank_{run.rank}")
        return _Read(take, next_epoch=following)
    saved = pipeline.save()
    # Ranks that run at once would give their states one name.
    recorder.note(saved.name, "transport", name=f"state_of_{name}", source=saved.name)
    more = pipeline.take(1)
    more.code = ""
    return _Read(take, dataclasses.replace(saved, name=f"state_of_{name}"), bool(more.count))


def _handed_on(subject: Partitioned, states: Sequence[State | None]) -> State:
    saved = [each for each in states if each]
    if len(saved) < len(states):
        raise SetAside("a rank has too few steps")
    name = subject.recorder.name("checkpoint")
    if subject.options.rescale != "all":
        subject.recorder.note(saved[0].name, "transport", name=name, source=saved[0].name)
        return dataclasses.replace(saved[0], name=name)
    code = f"[{', '.join(each.name for each in saved)}]"
    subject.recorder.note(code, "transport", name=name, source=saved[0].name)
    return dataclasses.replace(saved[0], name=name, value=[each.value for each in saved])
