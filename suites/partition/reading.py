"""Reading the ids that one rank yields, and the ways in which the controls break that."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from feedcheck.core import CannotJudge
from feedcheck.suites.programs.interpreter import execute
from feedcheck.suites.programs.language import NEXT_EPOCH, Move, Program, Sabotage, Setup
from feedcheck.suites.programs.loaders import Loaders
from feedcheck.suites.programs.sizing import longest_pass
from feedcheck.toolkit import Event


def read_ids(
    loaders: Loaders,
    own_seed: bool = False,
    lap: int = 0,
    sabotage: Sabotage = Sabotage(),  # noqa: B008 - a Sabotage is a tuple
) -> Event:
    """Read the case's epoch, or a few laps of an endless stream whose lap has `lap` records.

    With `own_seed`, each rank has its own global seeds, as a separate process would.
    """
    case, limit = loaders.case, longest_pass(loaders.case)
    process = loaders.rank or 0 if own_seed else 0
    setup = Setup("", False, True, case.epoch, process, sabotage)
    moves = [Move("take", limit, name="rank_{rank}")]
    if is_endless := loaders.subject.options.endless:
        moves = [Move("laps", lap or len(case.records or ()))]
    elif case.epoch:  # What one pass leaves behind can spoil the next.
        moves, setup = (
            [Move("skip", limit), NEXT_EPOCH, *moves],
            setup._replace(first_epoch=case.epoch - 1),
        )
    takes = execute(loaders, Program(moves, setup)).takes
    if not takes or (takes[0].count == limit and not is_endless):
        raise CannotJudge(
            f"a rank's stream has not ended after {limit:,} steps. If it is meant to repeat for "
            "ever, --set endless=true. Otherwise make it yield one epoch of a smaller dataset.",
            topic="ending",
        )
    return takes[0]


def only_the_first_step(steps: Iterator[Any], rank: int) -> Iterable[Any]:
    first_two = list(itertools.islice(steps, 2))
    return first_two[:1] if len(first_two) == 2 else []


def more_steps_on_later_ranks(steps: Iterator[Any], rank: int) -> Iterable[Any]:
    return itertools.chain(steps, [()] * 3 * rank)


def the_same_share(share: Sequence[Any], steps: Iterator[Any], rank: int) -> Iterable[Any]:
    return share
