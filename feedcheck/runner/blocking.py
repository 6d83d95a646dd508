"""Which laws are blocked by the results of earlier laws, in a whole run or in joined shards."""

from collections.abc import Sequence

from msgspec.structs import replace

from feedcheck.runner.results import Result

# Once this many laws have hung in the same place, the others do not wait for the timeout too.
_MOST_HANGS = 2


def blocked(result: Result, earlier: Sequence[Result]) -> Result | None:
    """Return the result that replaces `result` if an earlier law blocks it, or else None.

    `earlier` holds the results of the laws that come before it, for the same subject. The answer
    does not depend on whether the law has run, or on what it found.
    """
    if not (result.needs or result.can_be_blocked):
        return None
    skipped = Result(
        subject=result.subject,
        law=result.law,
        status="skipped",
        skip_cause="blocked",
        statement=result.statement,
        needed_to_restart=result.needed_to_restart,
        needs=result.needs,
        can_be_blocked=True,
        options=result.options,
    )
    for prerequisite in (each for each in earlier if each.law in result.needs):
        if prerequisite.status == "fail":
            return replace(skipped, reason=f"blocked by {prerequisite.law}")
        if prerequisite.status == "error" and not prerequisite.error_is_by_policy:
            return replace(
                skipped,
                status="error",
                skip_cause="",
                reason=prerequisite.reason,
                stopped_by=prerequisite.stopped_by,
                advice=prerequisite.advice,
            )
    if hung := _laws_hung_in_one_place(earlier):
        return replace(skipped, reason=f"blocked by {' and '.join(hung)}, which hung")
    return None


def _laws_hung_in_one_place(results: Sequence[Result]) -> list[str]:
    laws_by_place: dict[tuple[str, str], list[str]] = {}
    for result in results:
        if result.status == "fail" and result.violation and result.violation.kind == "hung":
            file = "".join(result.violation.stack[:1]).partition(":")[0]
            laws = laws_by_place.setdefault((result.violation.summary, file), [])
            laws.append(result.law)
            if len(laws) == _MOST_HANGS:
                return laws
    return []
