"""Running a program with restarts, and deciding whether what happened is the loader's fault."""

import contextlib
from collections.abc import Sequence

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.core.child_group import ChildGroup, group_for, other_hash_seed, require_address
from feedcheck.suites.programs.checker import Rules, comparisons
from feedcheck.suites.programs.interpreter import ENDLESS, Interpreter, execute, passed_through
from feedcheck.suites.programs.language import LOAD, NEXT_EPOCH, SAVE, Move, Program, Setup
from feedcheck.suites.programs.loaders import Loaders
from feedcheck.suites.programs.transcript import Transcript, count_of
from feedcheck.suites.resume.cases import Cut, InEpoch
from feedcheck.suites.resume.features import Features, program_of
from feedcheck.suites.resume.subject import Resumable
from feedcheck.toolkit import Refused, elements_of, run_of
from feedcheck.toolkit.checkpoint_stores import dcp_changes
from feedcheck.toolkit.frozen_elements import Frozen
from feedcheck.toolkit.record_ids import fields_in
from feedcheck.toolkit.value_diff import json_changes

RUNS_THAT_MUST_AGREE = 8
# Two unseeded shuffles of fewer records could agree by luck.
_RECORDS_BEYOND_LUCK = 30
_LAWS_THAT_NOTE = {
    "after_last": ("resume.exact", "partition.resume"),
    "after_end": ("resume.epoch-end",),
}


def judge(loaders: Loaders, program: Program, start: Transcript | None = None) -> Transcript:
    """Run the program on one rank, and raise a violation if any restart was wrong."""
    interpreter = Interpreter(loaders, program, start)
    if start is None:
        interpreter.run_first_loader()
    return _judge_restarts(loaders, interpreter)


def judge_cut(loaders: Loaders, program: Program, is_about_epochs: bool = False) -> Transcript:
    """Do what `judge` does, but set aside the cuts about which the law says nothing."""
    if is_about_epochs and not loaders.case.ended:
        return _judge_cut_in_an_epoch(loaders, program)
    try:
        return judge(loaders, program)
    except Violation as violation:
        # A state from before iter() can hold the order only if the order is already settled.
        may_differ = program.moves[0].do == "save" and violation.kind != "raised"
        if may_differ and not new_loaders_agree(loaders, range(1, RUNS_THAT_MUST_AGREE)):
            return Transcript()
        raise


def judge_in_another_process(subject: Resumable, case: Cut, program: Program) -> None:
    """Save here, and restart in an interpreter that has only the pickled state to go by."""

    def save_here(loaders: Loaders) -> Transcript:
        saved = Interpreter(loaders, program).run_first_loader()
        assert saved.checkpoint
        return saved.with_checkpoint(saved.checkpoint.through(loaders.recorder, "dumps"))

    require_address(subject.trial)
    environments = [other_hash_seed(0)]
    call = (case, None, _restart_from_bytes, program, subject.on_rank(case, None, save_here))
    group = group_for("resume.process", lambda: ChildGroup(environments))
    subject.in_processes(group, environments, Resumable.on_rank, [call])


def is_for_the_epoch_laws(subject: Resumable, case: Cut) -> bool:
    """Return whether a case that goes past the end of an epoch fails with a plain restart too.

    A restart that works only once set_epoch() gets the next epoch also counts, since no rule
    says which epoch to set for a state that has been passed on.
    """
    is_past_the_end = case.ended or (case.epochs_after and not isinstance(case, InEpoch))
    if subject.sabotaged or not is_past_the_end:
        return False
    try:
        (plain,) = subject.aside(case, judge, program_of(subject, Features([SAVE, LOAD]), case))
    except Violation:
        return True
    return any(restart.had_next_epoch_set for restart in plain.restarts)


def new_loaders_agree(loaders: Loaders, processes: Sequence[int]) -> bool:
    """Return whether new loaders in these processes all yield what one in process 0 does."""

    def first_epochs(case: Cut, process: int) -> list[Frozen]:
        moves = [Move("take", case.cut + (case.window or 1)), NEXT_EPOCH] * (case.epoch + 2)
        with loaders.aside(case) as others:
            return elements_of(execute(others, Program(moves, Setup(process=process))).takes)

    cases, same = [loaders.case], loaders.recorder.equality.holds
    if cases[0].records is not None and len(cases[0].records) < _RECORDS_BEYOND_LUCK:
        cases.insert(0, replace(cases[0], records=run_of(_RECORDS_BEYOND_LUCK), window=100))
    for case in cases:
        with contextlib.suppress(Refused):
            first = first_epochs(case, 0)
            if not all(same(first, first_epochs(case, process)) for process in processes):
                return False
    return True


def _restart_from_bytes(loaders: Loaders, program: Program, saved: Transcript) -> None:
    assert saved.checkpoint
    state = saved.checkpoint.through(loaders.recorder, "loads")
    judge(loaders, program, saved.with_checkpoint(state))


def _judge_cut_in_an_epoch(loaders: Loaders, program: Program) -> Transcript:
    case, interpreter = loaders.case, Interpreter(loaders, program)
    reference = interpreter.run_first_loader().reference
    assert reference
    if not reference.has_epochs:
        reason = "the loader has no epochs, since its state is on its iterator"
        raise loaders.subject.does_not_apply(reason)
    if not (reference.rest[-1].ended or loaders.recorder.raised):
        raise SetAside(ENDLESS, unavailable=True)
    try:
        transcript = _judge_restarts(loaders, interpreter)
    except Violation:
        # A generator begins only at its first next(). Until then it has the last epoch's state.
        for restart in interpreter.transcript.restarts if case.epoch and not case.cut else ():
            got = count_of(restart.got)
            if not got or (reference.has_set_epoch and got < count_of(reference.rest)):
                reason = "until its first element, the loader has the previous epoch's state"
                raise SetAside(reason) from None
        raise
    if not case.epoch and not count_of(reference.following):
        raise SetAside("the loader yields nothing after its first pass")
    return transcript


def _judge_restarts(loaders: Loaders, interpreter: Interpreter) -> Transcript:
    transcript, recorder = interpreter.transcript, loaders.recorder
    try:
        try:
            interpreter.run_restarts()
        finally:  # A wrong element is reported in place of an exception that came after it.
            for comparison in comparisons(transcript, loaders.options, recorder.equality):
                recorder.require_same(*comparison)
    except Violation as violation:
        _explain(loaders, transcript, violation)
        raise
    _note_convention(loaders, transcript)
    return transcript


def _explain(loaders: Loaders, transcript: Transcript, violation: Violation) -> None:
    """Add what a store did to the state, or raise an outcome that replaces the violation."""
    options, rest = (
        loaders.subject.options,
        transcript.reference.rest if transcript.reference else [],
    )
    is_a_count = violation.kind == "lost" and options.may_lose and not options.id_field
    if is_a_count and len(fields := fields_in(elements_of(rest))) > 1:
        raise CannotJudge(
            f"may_lose counts records, and several fields have integers "
            f"({', '.join(sorted(fields)[:6])}). Name the record's id with --set id_field=PATH."
        ) from None
    for state, own in transcript.stored:
        # An exception from JSON loses nothing silently, so by default it is no fault.
        if own is None and violation.kind == "raised" and not options.uses("json"):
            with loaders.aside() as others, others.recorder.may_raise() as errors:
                others.for_restart(Setup()).load(passed_through(others, state, "json")).take(1)
            if errors:
                reason = f"the state cannot go through JSON, and says so ({errors[0]})"
                raise SetAside(reason) from None
    for state, own in transcript.stored[-1:]:
        changes = dcp_changes(state.value, own.value) if own else json_changes(state.value)
        violation.evidence.details += changes


def _note_convention(loaders: Loaders, transcript: Transcript) -> None:
    """Note whether a state saved at an epoch's end resumes to an empty pass or to the next epoch.

    Under the convention "either" both pass, so the report says which one the loader does.
    """
    subject, reference = loaders.subject, transcript.reference
    if subject.sabotaged or not (reference and transcript.restarts):
        return
    rules, restart = (
        Rules(reference, loaders.options, loaders.recorder.equality),
        transcript.restarts[0],
    )
    if subject.trial.law not in _LAWS_THAT_NOTE[rules.option] or rules.convention != "either":
        return
    came, epoch = elements_of(restart.got), elements_of([*reference.before, *reference.rest])
    if not reference.is_at_end(restart.earlier) or len(epoch) < 2:
        return
    when = "the last element" if rules.option == "after_last" else "StopIteration"
    text = f"a state saved after {when} resumes to {'the next epoch' if came else 'an empty pass'}"
    if came == epoch:
        text += (
            ", which has the same elements, so a replay of the finished epoch would pass too. "
            f"If the state should resume to nothing, --set {rules.option}=empty"
        )
    # Two short shuffled epochs can be equal by chance, so a case in which they differ decides.
    if came != epoch or rules.option not in subject.notes:
        subject.note(rules.option, text)
