"""Says how two gradients of the same records differ, and which cause that suggests."""

import math

from msgspec.structs import replace

from feedcheck.core import CannotJudge, Violation
from feedcheck.suites.reduce.arithmetic import distance, scale_between, weights_in
from feedcheck.suites.reduce.cases import Batching
from feedcheck.suites.reduce.reports import RunReport
from feedcheck.suites.reduce.results import circumstances
from feedcheck.suites.reduce.same_records import relation_between
from feedcheck.suites.reduce.subject import Reduction

# Each record's own gradient costs a run. A longer list is shrunk before it is shown.
_MOST_RECORDS_WEIGHED = 8
# A loss of several terms, each with its own count, also leaves a part of a batch's gradient that
# the records' own gradients do not explain. A loss that couples the records leaves most of it.
_COUPLED = 0.5
_BY_DESIGN = (
    "This is no fault if your loss depends on the batch by design: a contrastive loss, batch "
    "normalisation that is written by hand, or the balancing loss of a mixture of experts."
)


def explain(
    subject: Reduction, case: Batching, truth: RunReport, run: RunReport, *, is_padded: bool
) -> Violation:
    """Return the violation, or raise an error if the loss depends on the batch by design."""
    expected, found = truth.numbers["gradient"], run.numbers["gradient"]
    tolerance, start = subject.tolerance(truth), f"with {circumstances(subject, case)},"
    if not all(map(math.isfinite, found)):
        return Violation("changed", f"{start} the gradient is NaN or infinite", cause="not-finite")
    details = [f"The update should equal the one with {subject.baseline(case)}."]
    if (factor := scale_between(expected, found, tolerance)) and not is_padded:
        size = f"{factor:.3g} times" if factor > 1 else f"{factor:.3g} of"
        cause = _cause_of_scale(subject, case, factor)
        return Violation(
            "scaled", f"{start} the update is {size} what it should be", details, cause=cause
        )
    details.append(f"The gradient's relative L2 error is {distance(expected, found):.2%}.")
    cause = _visible_cause(subject, run, is_padded)
    if case.changed:
        return Violation("changed", f"{start} the update differs", details)
    weights = _weights(subject, case, truth, run, is_explained=bool(cause))
    details += weights or ([] if cause else [_BY_DESIGN])
    if is_padded:
        return Violation("repeated", f"{start} the records that pad a rank count twice", details)
    return Violation("weighted", f"{start} the records count unequally", details, cause=cause)


def _cause_of_scale(subject: Reduction, case: Batching, factor: float) -> str:
    """Return the name of a table in advice.toml, or nothing for the law's general one."""
    count = subject.count(case)
    batches = math.ceil(count / (case.batch_size * case.ranks))
    causes = [
        ("short-window", count / case.window),
        ("ranks-summed", case.ranks),
        ("ranks-divided-twice", 1 / case.ranks),
        ("batches-summed", batches),
        ("batches-divided-twice", 1 / case.accumulate),
        ("batches-divided-twice", 1 / batches),
    ]
    fitting = (
        name for name, each in causes if each != 1 and math.isclose(each, factor, rel_tol=0.02)
    )
    return next(fitting, "")


def _visible_cause(subject: Reduction, run: RunReport, is_padded: bool) -> str:
    if is_padded:
        return "repeated"
    if any(rank.cleared for rank in run.ranks):
        return "cleared"
    gradients = [rank.gradient for rank in run.ranks if rank.gradient]
    if any(distance(gradients[0], each) > subject.tolerance(run) for each in gradients):
        return "ranks-differ"
    return ""


def _weights(
    subject: Reduction, case: Batching, truth: RunReport, run: RunReport, *, is_explained: bool
) -> list[str]:
    """Return a line for each record that counts wrongly, if the gradients can tell."""
    if not case.records or len(case.records) > _MOST_RECORDS_WEIGHED:
        return []
    whole, tolerance = subject.unsplit(case), subject.tolerance(truth)
    singles = [
        subject.report_of(replace(whole, records=[each], batch_size=1)) for each in case.records
    ]
    alone = [each.first.gradient or [math.nan] for each in singles]
    if not all(
        len(each) == len(truth.numbers["gradient"]) and math.isfinite(sum(each)) for each in alone
    ):
        return []
    due, given = (weights_in(each.numbers["gradient"], alone, tolerance) for each in (truth, run))
    if due.unexplained > _COUPLED:
        # Padding that counts in the loss also ties the records of a batch together, and is a fault.
        is_unpadded = len({*(shape for each in (truth, *singles) for shape in _shapes(each))}) == 1
        if is_unpadded and not is_explained and relation_between(singles, truth) == "same":
            raise CannotJudge(
                "The loss depends on the batch by design: even in one batch, the gradient is far "
                "from any weighted sum of the gradients that its records have alone. A contrastive "
                "loss does that, and so does batch normalisation that is written by hand. No split "
                "can give the same update, so check the loop with a loss that sums over records."
            )
        return []
    if max(due.unexplained, given.unexplained) > 10 * tolerance or not (
        due.weights and given.weights
    ):
        return []
    return [
        f"Record {record} has a weight of {abs(has):.3g}, and should have {abs(wanted):.3g}."
        for record, has, wanted in zip(
            case.records, _rounded(given.weights), _rounded(due.weights), strict=True
        )
        if not math.isclose(has, wanted, rel_tol=10 * tolerance)
    ]


def _rounded(weights: list[float]) -> list[float]:
    return [round(each, 4) for each in weights]


def _shapes(run: RunReport) -> list[tuple[int, ...]]:
    return [(*tensor.shape,) for backward in run.first.batches for tensor in backward.given]
