"""Compares a training run's first update with that of one batch on one rank."""

from typing import NoReturn

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.core.exceptions import Refused
from feedcheck.suites.reduce.cases import Batching
from feedcheck.suites.reduce.gradient_faults import explain
from feedcheck.suites.reduce.reports import RunReport
from feedcheck.suites.reduce.results import circumstances
from feedcheck.suites.reduce.same_records import Relation, relation_between
from feedcheck.suites.reduce.subject import Reduction

# Each record costs a run or two, so longer lists are not changed one record at a time.
_MOST_RECORDS_CHANGED = 12
_DROP_HINT = (
    "If the short last step of an epoch is dropped on purpose, add --set remainder=drop. Then "
    "nothing checks that step, whose records are not learnt from."
)
_PAD_HINT = (
    "If the short last step of an epoch is filled on purpose, add --set remainder=pad. Then "
    "nothing checks that step, in which the repeated records count twice."
)
_OTHER_RECORDS = {
    "fewer": "only some of the records that it has as one batch on one rank",
    "repeats": "some records more often than it does as one batch on one rank",
    "other": "other data than it does as one batch on one rank",
}


def require_same_update(
    subject: Reduction, case: Batching, truth: RunReport, run: RunReport
) -> None:
    if subject.sabotaged:
        _require_sabotage_to_show(subject, truth, run)
    is_short = subject.count(case) < case.window
    if run.first.gradient is None:
        _explain_no_update(subject, case, run, is_short)
    if not subject.differ(truth, run):
        return
    if run.first.parameters != truth.first.parameters:
        raise CannotJudge(
            f"With {circumstances(subject, case)}, the optimizer holds {run.first.parameters:,} "
            f"weights, and otherwise {truth.first.parameters:,}. The model must be the same in "
            "each run, and whole or made of DTensors on each rank."
        )
    relation = relation_between([truth], run)
    if relation == "unseen":
        relation = _relation_by_influence(subject, case, run)
    if is_short and relation == "fewer" and _may_drop(subject, case):
        _leave_out(subject, "drops")
    # A job with data of its own may never meet a short step, and then it reads on.
    reads_on = case.ranks == 1 and case.records is None
    if is_short and relation == "repeats" and (subject.options.remainder == "pad" or reads_on):
        _leave_out(subject, "fills with repeats")
    is_padded = is_short and relation == "repeats" and case.ranks > 1
    if relation != "same" and not is_padded:
        _refuse_to_compare(subject, case, relation, is_short)
    subject.require_repeatable(case)
    violation = explain(subject, case, truth, run, is_padded=is_padded)
    if is_padded:
        violation.evidence.details.append(_PAD_HINT)
    raise violation


def _require_sabotage_to_show(subject: Reduction, truth: RunReport, run: RunReport) -> NoReturn:
    if subject.differ(truth, run):
        raise Violation("scaled", "the halved losses showed")
    raise CannotJudge(
        "The gradient stays the same when each loss is halved, so a wrong scale would go unseen. "
        "The job clips or normalises its gradient with code of its own. Turn that off for this "
        "check: feedcheck can switch off only the clipping of torch.nn.utils."
    )


def _may_drop(subject: Reduction, case: Batching) -> bool:
    """Return whether the job may drop a last step that is not full.

    A job with its own data may do so, because the step is short only through the large batch size
    or accumulation that feedcheck chose.
    """
    return subject.options.remainder == "drop" or case.records is None


def _leave_out(subject: Reduction, what: str) -> NoReturn:
    subject.not_reached(f"the short last step of an epoch, which the job {what}")
    raise Refused(f"the job {what} a short last step")


def _explain_no_update(
    subject: Reduction, case: Batching, run: RunReport, is_short: bool
) -> NoReturn:
    if is_short and _may_drop(subject, case):
        _leave_out(subject, "drops")
    if not run.first.batches:
        _refuse_to_compare(subject, case, "fewer", is_short)
    summary = f"with {circumstances(subject, case)}, the optimizer never steps"
    details = ["Each batch reached backward(), but its gradient was never applied."]
    raise Violation("lost", summary, [*details, _DROP_HINT] if is_short else details)


def _refuse_to_compare(
    subject: Reduction, case: Batching, relation: Relation, is_short: bool
) -> NoReturn:
    size = subject.profile(case.params).own_size
    if size and case.window < size:
        # Another case puts all of the data into one update, whatever its order.
        raise Refused("the first update drew on other records: the order depends on the split")
    subject.require_repeatable(case)
    lines = [f"With {circumstances(subject, case)}, the first update cannot be compared:"]
    if relation == "unseen":
        lines[0] += " it differs, and feedcheck cannot see which records it drew on."
        lines.append("Pass the data to a torch.nn.Module, or read it with a DataLoader.")
        raise CannotJudge("\n".join(lines))
    lines[0] += f" it drew on {_OTHER_RECORDS[relation]}."
    if is_short and relation != "other":
        lines.append(_DROP_HINT if relation == "fewer" else _PAD_HINT)
    else:
        lines.append(
            "The two updates must draw on the same records. Each update must take batch_size x "
            "accumulate records on each rank, and each rank must take its own. For this check, "
            "turn off random augmentation and masking, and shuffle alike for every split."
        )
    raise CannotJudge("\n".join(lines))


def _relation_by_influence(subject: Reduction, case: Batching, run: RunReport) -> Relation:
    """Tell whether the update used every record, by changing each record in turn.

    This is for a job that gives its data to no module or DataLoader that could be watched.
    """
    if not case.records:
        return "unseen"
    if len(case.records) > _MOST_RECORDS_CHANGED:
        raise SetAside("feedcheck cannot see which of so many records the update drew on")
    records, spare = case.records, max(case.records) + 1
    for place in range(len(records)):
        others = ([*records[:place], spare + step, *records[place + 1 :]] for step in range(3))
        runs = (subject.report_of(replace(case, records=each)) for each in others)
        if all(each.numbers == run.numbers for each in runs):
            return "fewer"
    return "same"
