"""The law about a change of world size in the middle of an epoch."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, law
from feedcheck.suites.partition.cases import Options, Rescaling, Split
from feedcheck.suites.partition.laws import hosts, note_seen, require
from feedcheck.suites.partition.reading import read_ids
from feedcheck.suites.partition.replicas import one_of_each_group
from feedcheck.suites.partition.rescale_cases import CASES
from feedcheck.suites.partition.subject import Partitioned
from feedcheck.suites.programs.interpreter import execute
from feedcheck.suites.programs.language import NEXT_EPOCH, RESTART, SAVE, Move, Program, Setup
from feedcheck.suites.programs.loaders import Loaders
from feedcheck.suites.programs.sizing import longest_pass
from feedcheck.suites.programs.transcript import Transcript
from feedcheck.suites.resume.features import to_the_epoch
from feedcheck.toolkit import Event, NothingCompared, State, each_record_once
from feedcheck.toolkit.id_checks import exit_if_lost, exit_if_repeated, widest_step


def _off(options: Options) -> str:
    return "opt-in: turn it on with --set rescale=rank0 or all" if options.rescale == "off" else ""


@law("partition.rescale", CASES, hosts=hosts, off=_off)
def rescale(subject: Partitioned, case: Rescaling) -> None:
    """After a save and a change of world size, that epoch and the next have every record once."""
    options, takes, slack = subject.options, list[Event](), 0
    job, state = case.to(Split, world_size=case.world_size), None
    for number, change in enumerate([*case.changes, None], 1):
        program = _program(subject, job, number, change.steps if change else None)
        ranks: list[Transcript] = subject.on_every_rank(job, _run_job, program, number, state)
        own = one_of_each_group(subject, [rank.takes[0] for rank in ranks])
        takes += own
        slack += max(widest_step(own) or widest_step(takes), 1) * job.world_size * options.tail - 1
        # A job that saves has then read one step more. The last job has read the next epoch.
        further = [take for rank in ranks for take in rank.takes[1:]]
        if change is None:
            break
        is_over = any(take.ended for take in own) or not any(take.count for take in further)
        if is_over and not subject.recorder.raised:
            raise NothingCompared("a rank has too few steps")
        state = _checkpoint_of(subject, [rank.checkpoint for rank in ranks])
        job = replace(job, world_size=change.world_size, params=job.params | change.params)
    if not (all(take.ended for take in own) or subject.recorder.raised):
        raise CannotJudge("after a rescale, a rank's stream does not end. Make it yield one epoch.")
    if options.remainder == "drop" and not widest_step(own):
        slack += subject.usual_width(job) * job.world_size * options.tail
    _require_once(subject, job, takes, slack, options.may_lose * len(case.changes))
    if any(take.count for take in further) or (further and _has_a_second_epoch(subject, job)):
        following = one_of_each_group(subject, further)
        width = max(widest_step([*takes, *following]), 1)
        if options.remainder == "drop":
            width = max(width, subject.usual_width(job))
        slack = width * job.world_size * options.tail - 1
        _require_once(subject, job, following, slack, is_next_epoch=True)


def _program(subject: Partitioned, job: Split, number: int, steps: int | None) -> Program:
    """Return what each rank of one job does. The last job has no number of `steps`."""
    moves, limit = to_the_epoch(job) if number == 1 else [RESTART], longest_pass(job)
    moves.append(Move("take", limit if steps is None else steps, name=f"job_{number}"))
    if steps is None:
        moves += [NEXT_EPOCH, Move("take", limit, name="next_epoch")]
    else:
        moves += [SAVE, Move("take", 1, name="more")]
    setup = Setup("", keeps_ids_only=True, process=number - 1, sabotage=subject.current_sabotage)
    return Program(moves, setup, saves_after_the_end=False)


def _run_job(loaders: Loaders, program: Program, number: int, state: State | None) -> Transcript:
    with loaders.recorder.naming(f"_rank_{loaders.rank}"):
        transcript = execute(loaders, program, Transcript(checkpoint=state) if state else None)
    transcript.takes[0].words = f"job {number},"
    return transcript


def _checkpoint_of(subject: Partitioned, states: Sequence[State | None]) -> State:
    """Return the state that every rank of the next job loads."""
    saved = [each for each in states if each]
    if len(saved) < len(states):
        raise SetAside("a rank has too few steps")
    name, code, value = subject.recorder.name("checkpoint"), saved[0].name, saved[0].value
    if subject.options.rescale == "all":
        code, value = f"[{', '.join(each.name for each in saved)}]", [each.value for each in saved]
    subject.recorder.note(code, "transport", name=name, source=saved[0].name)
    return dataclasses.replace(saved[0], name=name, value=value)


def _has_a_second_epoch(subject: Partitioned, job: Split) -> bool:
    return any(take.count for take in subject.aside(replace(job, epoch=1), read_ids))


def _require_once(
    subject: Partitioned,
    job: Split,
    takes: list[Event],
    slack: int,
    loss: int = 0,
    *,
    is_next_epoch: bool = False,
) -> None:
    """Fail unless these takes hold each record once.

    Option `remainder` allows `slack` records to be dropped or padded, and `loss` more may be lost.
    """
    options = subject.options
    records = [each for each in subject.records_of(job, takes) if not options.is_padding(each)]
    may_lose = loss + slack if options.remainder == "drop" else loss
    may_repeat = slack if options.remainder == "pad" else 0
    anomaly = each_record_once(takes, records, may_lose, may_repeat)
    if anomaly and is_next_epoch:
        anomaly.summary += " in the epoch after the rescale"
        anomaly.cause = "later-epoch"
    note_seen(subject, job, records, takes)
    check = f"{exit_if_lost(may_lose)}\n{exit_if_repeated(may_repeat)}"
    require(subject, job, takes, anomaly, check)
