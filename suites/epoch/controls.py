"""The controls of the epoch laws: how each breaks the loader, to see that its law then fails."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from feedcheck.suites.epoch.cases import Options
from feedcheck.suites.programs.language import Sabotage
from feedcheck.toolkit import Event, ids_in
from feedcheck.toolkit.frozen_elements import Id

_SAME_ORDER = "every pass was given the order of the first"
DESCRIPTIONS = {
    "epoch.once": "batches were thrown away after the first pass",
    "epoch.abandon": "batches were thrown away after the first pass",
    "epoch.length": "each pass was given one batch too many",
    "epoch.errors": "the pass ended at once, with no exception",
    "epoch.repeatable": "the other interpreter lost its first batch",
    "epoch.tail": "one record was taken out of every pass",
    "epoch.noise": "every pass was given the batches of the first",
    **dict.fromkeys(("epoch.seed", "epoch.reshuffle", "epoch.reach"), _SAME_ORDER),
}


def sabotage_for(law: str, options: Options, first: Event, records: Sequence[Id]) -> Sabotage:
    """Return the law's sabotage, given an intact first pass and the ids that it should hold."""
    passes, record = itertools.count(), [*records, 0][0]

    def change(batches: Iterator[Any], rank: int) -> Iterable[Any]:
        is_first = next(passes) == 0
        match law:
            case "epoch.length":
                return itertools.chain(batches, [()])
            case "epoch.errors":
                return []
            case "epoch.tail":
                return (() if record in ids_in([batch]) else batch for batch in batches)
            case "epoch.seed" | "epoch.reshuffle" | "epoch.reach":
                return itertools.cycle(first.elements) if options.endless else first.elements
            case _ if options.endless:  # Laps are cut by counting, so the count must stay whole.
                return itertools.chain(first.elements, itertools.repeat(record))
        return batches if is_first else itertools.islice(batches, options.tail, None)

    if law == "epoch.repeatable":
        # This sabotage is sent to another process, so its function cannot be a closure.
        return Sabotage(changes_pass=_without_the_first_batch)
    if law == "epoch.noise":
        return Sabotage(changes_raw_pass=functools.partial(_replayed, [], first.count, options))
    return Sabotage(changes_pass=change)


def _without_the_first_batch(batches: Iterator[Any], rank: int) -> Iterable[Any]:
    return itertools.islice(batches, 1, None)


def _replayed(
    kept: list[Any], count: int, options: Options, batches: Iterator[Any]
) -> Iterable[Any]:
    if not kept:
        kept += itertools.islice(batches, count)
    return itertools.cycle(kept) if options.endless else kept
