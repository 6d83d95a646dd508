"""The splits that each law tries, and how a failing one is made smaller."""

import functools
import math
from collections.abc import Iterator
from typing import Literal

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import CannotJudge, Cases, TurnedOff
from feedcheck.suites.reduce.cases import Batching
from feedcheck.suites.reduce.subject import Reduction, records_for
from feedcheck.toolkit.factory import Params
from feedcheck.toolkit.sizes import climb, lower

Varied = Literal["batches", "accumulate", "ranks", "settings"]
# A shape is the numbers of records, of records in a batch, of accumulated batches, and of ranks.
Shape = tuple[int, int, int, int]
# Full steps come first, since a fault in those touches every update. Short steps follow.
_UPDATES: dict[Varied, list[Shape]] = {
    "accumulate": [(4, 1, 4, 1), (6, 3, 2, 1), (3, 1, 4, 1), (5, 2, 3, 1)],
    "ranks": [(6, 3, 1, 2), (6, 2, 1, 3), (4, 1, 2, 2), (4, 1, 3, 2), (5, 3, 1, 2), (5, 2, 1, 3)],
    "settings": [(4, 4, 1, 1), (6, 6, 1, 1), (3, 3, 1, 1)],
}
_EVALUATIONS: dict[Varied, list[Shape]] = {
    "batches": [
        (6, 1, 1, 1),
        (6, 3, 1, 1),
        (5, 2, 1, 1),
        (7, 3, 1, 1),
        (131, 1, 1, 1),
        (3, 8, 1, 1),
    ],
    "ranks": [(6, 3, 1, 2), (6, 2, 1, 3), (5, 5, 1, 2), (7, 7, 1, 3), (7, 2, 1, 2), (131, 4, 1, 3)],
    "settings": [(4, 4, 1, 1), (7, 7, 1, 1), (24, 24, 1, 1)],
}
# The size of a subject's own data may be unknown, so these leave last batches of many sizes.
_OWN_DATA_BATCH_SIZES = (1, 2, 3, 5, 7, 11, 13, 64)
# Each case starts processes, so the cases beyond the required ones get only this share of the time.
_SHARE = 0.1
# Beyond a few hundred terms, the rounding of a float32 gradient nears the tolerance.
_MOST_RECORDS, _MOST_IN_AN_UPDATE = 2048, 256


def splits(varied: Varied) -> Cases[Reduction, Batching]:
    return Cases(
        strategy=functools.partial(_drawn, varied),
        required=functools.partial(_required, varied),
        boundary=functools.partial(_ladder, varied),
        sweep=_while_there_is_time,
        smaller=_smaller,
    )


def _required(varied: Varied, subject: Reduction) -> Iterator[Batching]:
    def is_accepted(params: Params) -> int:
        subject.profile(params)
        return 1

    settings = [params for params, _ in subject.sized_combinations(is_accepted, in_pairs=True)]
    _require_that_it_applies(varied, subject, settings[0])
    cases = [case for params in settings for case in _for_params(varied, subject, params)]
    yield from sorted(cases, key=lambda case: subject.count(case) < case.window)
    subject.seconds, subject.is_past_required = 0.0, True


def _require_that_it_applies(varied: Varied, subject: Reduction, params: Params) -> None:
    is_command = bool(subject.options.command)
    accumulate = "{accumulate} is not in the command" if is_command else "it takes no `accumulate`"
    ranks = "{ranks} is not in the command" if is_command else "it takes no `rank` or `world_size`"
    reasons = {"batches": "", "accumulate": "", "ranks": ""}
    if subject.has_one_window(params):
        reasons["batches"] = "the subject trains, and this law is for an evaluation"
    elif not subject.takes_batch_size:
        reasons["batches"] = "the evaluation takes no `batch_size`"
    if not subject.takes_accumulate:
        reasons["accumulate"] = f"the subject cannot be asked to accumulate, since {accumulate}"
    if not subject.takes_ranks:
        reasons["ranks"] = f"the subject cannot be asked to use several ranks, since {ranks}"
    if all(reasons.values()) and not subject.options.same_for:
        raise CannotJudge(
            "feedcheck cannot split this subject's records in any way. An evaluation takes "
            "`batch_size`, and a training run also `accumulate`. Either may take `rank` and "
            "`world_size`. A command has {batch_size}, and {accumulate} or {ranks}, in its words."
        )
    # The user chooses among the main laws by the parameters that the subject takes.
    if reasons.get(varied):
        raise TurnedOff(reasons[varied])


def _for_params(varied: Varied, subject: Reduction, params: Params) -> Iterator[Batching]:
    has_one_window = subject.has_one_window(params)
    shapes = (_UPDATES if has_one_window else _EVALUATIONS).get(varied, [])
    if has_one_window and not subject.takes_records:
        shapes = _own_data_shapes(varied, subject, params, shapes)
    elif varied == "batches" and not subject.takes_records:
        shapes = [(1, size, 1, 1) for size in _OWN_DATA_BATCH_SIZES]
    for shape in shapes:
        cases = _cases(varied, subject, params, shape)
        yield from (case for case in cases if _is_fair(subject, case))


def _own_data_shapes(
    varied: Varied, subject: Reduction, params: Params, shapes: list[Shape]
) -> list[Shape]:
    """Return the shapes for a subject with its own data: full steps, and all data in one step.

    Its first step can be short only if the window is larger than all of the data.
    """
    full = [shape for shape in shapes if shape[0] == math.prod(shape[1:])]
    if not (size := subject.profile(params).own_size):
        if varied != "settings":
            subject.not_reached("a short last step, because the data is large or of unknown size")
        return full
    whole: dict[Varied, list[Shape]] = {
        "accumulate": [(size, 1, size, 1), (size, 1, size + math.ceil(size / 3), 1)],
        "ranks": [(size, math.ceil(size / ranks), 1, ranks) for ranks in (2, 3)],
        "settings": [(size, size, 1, 1)],
    }
    return [*full, *whole.get(varied, [])]


def _cases(
    varied: Varied, subject: Reduction, params: Params, shape: Shape, salt: int = 0
) -> list[Batching]:
    count, batch_size, accumulate, ranks = shape
    records = records_for(count, salt) if subject.takes_records else None
    case = Batching(
        records=records, params=params, batch_size=batch_size, accumulate=accumulate, ranks=ranks
    )
    if varied != "settings":
        return [case]
    cases = []
    for name in subject.options.same_for:
        first, *others = subject.factory.drawn[name].edges()
        cases += [replace(case, params=params | {name: first}, changed={name: v}) for v in others]
    return cases


def _is_fair(subject: Reduction, case: Batching) -> bool:
    """Whether the case is a real split, in which each rank has a part in every backward pass."""
    count = subject.count(case)
    if case.accumulate > 1 and not subject.takes_accumulate:
        return False
    if case == subject.unsplit(case) or (case.records is not None and count < case.ranks):
        return False
    if not subject.has_one_window(case.params):
        return True
    in_last_batches = (count - 1) % (case.batch_size * case.ranks) + 1
    return count <= case.window and in_last_batches > case.batch_size * (case.ranks - 1)


def _shape_for(varied: Varied, subject: Reduction, count: int, parts: int, ranks: int) -> Shape:
    """Return the shape that splits `count` records into about `parts` batches on each rank."""
    ranks = ranks if varied == "ranks" else 1
    parts = 1 if varied == "settings" else parts
    return (
        count,
        math.ceil(count / (parts * ranks)),
        parts if subject.takes_accumulate else 1,
        ranks,
    )


def _ladder(varied: Varied, subject: Reduction) -> Iterator[Batching]:
    """Yield ever more records, in many small batches and in one or two large ones."""
    params = subject.factory.combinations[0]
    most = _MOST_IN_AN_UPDATE if subject.takes_accumulate else _MOST_RECORDS
    if subject.takes_records and subject.takes_batch_size:
        for count in climb(subject, "records", (), top=most, most=most):
            # The required cases have the small sizes.
            for parts in (count, 2 if varied != "ranks" else 1) if count > 8 else ():
                if not _has_time(subject):
                    return
                shape = _shape_for(varied, subject, count, parts, ranks=2)
                yield from _cases(varied, subject, params, shape)


def _drawn(varied: Varied, subject: Reduction) -> st.SearchStrategy[Batching]:
    def cases(params: Params, count: int, parts: int, ranks: int, salt: int) -> list[Batching]:
        shape = _shape_for(varied, subject, count, parts, ranks)
        return _cases(varied, subject, params, shape, salt)

    numbers = st.integers(2, 24), st.integers(1, 8), st.integers(2, 4), st.integers(0, 99)
    return st.builds(cases, subject.factory.strategy(), *numbers).flatmap(st.sampled_from)


def _while_there_is_time(subject: Reduction, case: Batching) -> Iterator[Batching]:
    if _has_time(subject) and _is_fair(subject, case):
        yield case


def _has_time(subject: Reduction) -> bool:
    return subject.has_failed or subject.seconds < _SHARE * subject.trial.seconds


def _smaller(subject: Reduction, case: Batching) -> Iterator[Batching]:
    """Yield smaller cases. A full step stays full, since a short one suggests another cause."""
    is_full = subject.count(case) % case.window == 0
    for each in _simpler(subject, case):
        if not is_full or subject.count(each) % each.window == 0:
            yield each


def _simpler(subject: Reduction, case: Batching) -> Iterator[Batching]:
    if case.records and len(case.records) > 2:
        for count in lower(len(case.records), least=2):
            batch_size = math.ceil(case.batch_size * count / len(case.records))
            accumulate = math.ceil(case.accumulate * count / len(case.records))
            for records in (case.records[:count], records_for(count)):
                fewer = replace(case, records=records)
                yield replace(fewer, batch_size=batch_size)
                yield replace(fewer, accumulate=accumulate)
                if not subject.takes_accumulate:
                    yield fewer
    if case.ranks > 2:
        yield replace(case, ranks=2)
    yield from (replace(case, params=each) for each in subject.factory.simpler(case.params))
