"""Telling from a restart's batches which mistake it made. These functions are pure.

Each returns the name of a table in advice.toml.
"""

from collections.abc import Sequence

from feedcheck.suites.job.comparisons import (
    epoch_starts,
    first_other_batch,
    has_epochs,
    has_even_epochs,
)
from feedcheck.suites.job.observed_runs import Batches, ObservedBatch

# A restart is taken to have jumped to another place if this many of its batches match there.
_BATCHES_TO_MATCH = 4


def cause_of_difference(expected: Batches, got: Batches) -> str:
    """Name the mistake that makes a restarted job's batches differ from the `expected` ones."""
    index, rank = first_other_batch(expected, got) or (0, min(expected))
    due, own = expected.get(rank, []), got.get(rank, [])
    starts = [0, *epoch_starts(due)]
    start = max(n for n in starts if n <= index)
    if len(due) != len(own):
        return _cause_of_jump(due, starts, index, index + len(due) - len(own))
    # A job that stops after a fixed number of steps has as many batches wherever it resumed.
    end = next((n for n in starts if n > index), len(due))
    if start and _matches(own[index:end], due[index - start :]):
        return "first-epoch-order"
    places = [start, *sorted(range(len(due)), key=lambda place: abs(place - index))]
    for place in places:
        if min(len(own) - index, len(due) - place) > 1 and _matches(own[index:], due[place:]):
            return _cause_of_jump(due, starts, index, place)
    return "other-order"


def cause_for_job(
    cause: str, expected: Batches, *, with_replacement: bool, overshoots: bool
) -> str:
    """Replace a cause whose advice does not fit the job, such as one about epochs that it lacks.

    A restart `overshoots` if it makes more updates than were left.
    """
    is_random = with_replacement or not has_even_epochs(expected)
    if is_random or not epoch_starts(expected[min(expected)]):
        if cause in ("epoch-from-start", "epoch-repeated", "first-epoch-order"):
            cause = "data-from-start"
        elif cause == "other-order" and is_random:
            cause = "other-records"
    if overshoots and cause in ("data-from-start", "other-records"):
        return "step-count"
    return cause


def _matches(own: Sequence[ObservedBatch], due: Sequence[ObservedBatch]) -> bool:
    return all(a.ids == b.ids for a, b in zip(own[:_BATCHES_TO_MATCH], due, strict=False))


def _cause_of_jump(due: Sequence[ObservedBatch], starts: list[int], index: int, place: int) -> str:
    """Name the mistake of a restart that went on with batch `place` when `index` was due."""
    edges = {*starts, len(due)}
    if place < index:
        if place in edges and index in edges:
            return "epoch-repeated"
        is_this_epoch = place == max(n for n in starts if n <= index)
        if is_this_epoch and (len(starts) > 1 or has_epochs(due)):
            return "epoch-from-start"
        return "batches-repeated" if place else "data-from-start"
    is_one_step = len({batch.step for batch in due[index:place]}) == 1
    if place in edges:
        if is_one_step:
            return "last-step-skipped"
        return "epoch-skipped" if index in edges else "rest-of-epoch-skipped"
    if is_one_step and due[place].step == due[index].step:
        return "saved-during-accumulation"
    return "one-step-skipped" if is_one_step else "batches-skipped"
