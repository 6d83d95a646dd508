"""Groups a log's files into attempts, orders them, and finds whose checkpoint each loaded.

Steps and weights decide wherever they can, because the clocks of two nodes may disagree.
"""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from feedcheck.core import CannotJudge
from feedcheck.suites.audit.loading import File
from feedcheck.training_log import rules

# The clocks of two nodes are expected to differ by less than this.
_SKEW_SECONDS = 900.0
_ONE_EACH = "Give each job a folder of its own"


@dataclass(eq=False)
class Attempt:
    """One execution of a job on all its ranks, from a start or restart to its exit."""

    # The log files are keyed by rank, in ascending order.
    files: dict[int, File]
    # Attempts are numbered from 0, so attempt n begins with restart n.
    number: int = 0
    # The parent is the attempt whose checkpoint was loaded. It is None after a start from scratch.
    parent: "Attempt | None" = None
    # Adding this to a logged step gives the model's global step. The starting weights determine it.
    shift: int = 0
    # This is true if the starting weights match none that an earlier attempt logged.
    has_unknown_weights: bool = False
    # A later restart threw away this attempt's steps from here on.
    void_from: float = -math.inf

    def __post_init__(self) -> None:
        self.files = dict(sorted(self.files.items()))
        self.leader = next(iter(self.files.values()))
        self.size = self.leader.header.world_size or max(self.files) + 1
        self._last = max(file.last_step for file in self.files.values())
        self.is_cut_short = all(file.stopped for file in self.files.values())

    @property
    def first(self) -> int:
        return self.leader.first_step + self.shift

    @property
    def last(self) -> int:
        return self._last + self.shift

    @property
    def is_kept(self) -> bool:
        return self.void_from > self.first

    @property
    def is_unplaced(self) -> bool:
        """Return whether the attempt counts its steps from 0 and its global step is unknown."""
        return self.has_unknown_weights and self.leader.header.watched

    @property
    def has_lost_its_weights(self) -> bool:
        """Return whether the attempt began at a saved step, but not with the saved weights."""
        parent = self.parent
        if not (self.has_unknown_weights and parent and parent.size == self.size):
            return False
        before = self.first - parent.shift - 1
        return any(each.save and each.after == before for each in parent.leader.weights)

    def reaches(self, step: int, stride: int) -> bool:
        """Return whether this attempt could have saved a checkpoint that resumes at `step`."""
        return self.first < step and (self.is_cut_short or step <= self.last + stride)


def attempts_of(files: Sequence[File], stride: int, *, one_program: bool) -> list[Attempt]:
    """Return the run's attempts in order. The last attempt produced the final model."""
    attempts = sorted(_grouped(files), key=lambda attempt: attempt.leader.header.started)
    for earlier, later in itertools.pairwise(attempts):
        _require_one_job(earlier.leader, later.leader, one_program=one_program)
    attempts = _ordered(attempts, stride)
    for number, attempt in enumerate(attempts):
        attempt.number = number
    chain = [attempts[-1]]
    while chain[-1].parent:
        chain.append(chain[-1].parent)
    chain.reverse()
    for attempt, bound in zip(
        chain, rules.void_from([attempt.first for attempt in chain]), strict=True
    ):
        attempt.void_from = bound
    return attempts


def _grouped(files: Sequence[File]) -> list[Attempt]:
    """Group files, given oldest first, into attempts, by world size, first step and start time."""
    alike: dict[tuple[int, int], dict[int, list[File]]] = {}
    for file in files:
        by_rank = alike.setdefault((file.header.world_size, file.first_step), {})
        by_rank.setdefault(file.header.rank, []).append(file)
    attempts: list[Attempt] = []
    for by_rank in alike.values():
        times = [file.header.started for file in max(by_rank.values(), key=len)]
        members: list[dict[int, File]] = [{} for _ in times]
        for rank, own in by_rank.items():
            free = 0
            for index, file in enumerate(own):
                # If a rank has fewer files than others, each joins the attempt nearest in time.
                choices = range(free, len(times) - len(own) + index + 1)
                chosen = min(choices, key=lambda n: abs(times[n] - file.header.started))
                members[chosen][rank], free = file, chosen + 1
        attempts += map(Attempt, members)
    return attempts


def _require_one_job(earlier: File, later: File, *, one_program: bool) -> None:
    one, other = earlier.header, later.header
    names = f"{earlier.path} and {later.path}"
    if one_program and one.program != other.program:
        raise CannotJudge(
            f"{names} are of different jobs, {one.program} and {other.program}. {_ONE_EACH}. If "
            "the script was only renamed, --set programs=any. Mixed-up jobs then go unnoticed."
        )
    overlap = min(earlier.last_time, later.last_time) - other.started
    if one.host == other.host:
        is_at_once = earlier.last_time > other.started
    else:
        span = max(earlier.last_time, later.last_time) - one.started
        is_twin = earlier.first_step == later.first_step and 2 * overlap > span
        is_at_once = is_twin or overlap > _SKEW_SECONDS
    if is_at_once and (one.rank == other.rank or one.world_size != other.world_size):
        raise CannotJudge(
            f"{names} were written at the same time, so neither is a restart of the other. "
            f"{_ONE_EACH}, and each rank its own RANK. Log in the training step, not in a "
            "loader's workers."
        )


def _ordered(by_clock: list[Attempt], stride: int) -> list[Attempt]:
    """Order attempts by start time, but put each after the attempt whose checkpoint it loaded."""
    weights = _WeightsSeen(by_clock)
    placed: list[Attempt] = []
    waiting = list(by_clock)
    while waiting:
        ready = (
            attempt
            for attempt in waiting
            if not _must_wait(attempt, placed, waiting, weights, stride)
        )
        attempt = next(ready, waiting[0])
        _find_parent(attempt, placed, weights, stride)
        waiting.remove(attempt)
        placed.append(attempt)
    last = placed[-1]
    furthest = max(reversed(placed), key=lambda attempt: attempt.last)
    pause = last.leader.header.started - furthest.leader.last_time
    if not _share_a_clock(last, furthest) and pause < _SKEW_SECONDS and not last.is_unplaced:
        # The clocks cannot tell which came last, so the attempt that got further is the final one.
        placed.remove(furthest)
        placed.append(furthest)
    return placed


def _share_a_clock(one: Attempt, other: Attempt) -> bool:
    return one.leader.header.host == other.leader.header.host


def _must_wait(
    attempt: Attempt,
    placed: list[Attempt],
    waiting: list[Attempt],
    weights: "_WeightsSeen",
    stride: int,
) -> bool:
    if attempt.leader.header.watched:
        origins = [other for other, after in weights.origins(attempt) if after is not None]
        return bool(origins) and not any(other in placed for other in origins)
    if any(other.reaches(attempt.first, stride) for other in reversed(placed)):
        return False
    return any(
        other.first < attempt.first <= other.last + stride
        and (
            not _share_a_clock(attempt, other)
            or other.leader.header.started - attempt.leader.header.started < _SKEW_SECONDS
        )
        for other in waiting
    )


def _find_parent(
    attempt: Attempt, earlier: list[Attempt], weights: "_WeightsSeen", stride: int
) -> None:
    if not earlier:
        return
    origins = [(other, after) for other, after in weights.origins(attempt) if other in earlier]
    # Each place is an attempt that may have saved these weights, and the step that follows them.
    places: list[tuple[Attempt | None, int]] = [
        (other, after + other.shift + stride) for other, after in origins if after is not None
    ]
    if not places and origins:
        twin = origins[0][0]
        attempt.has_unknown_weights = twin.has_unknown_weights
        places = [(twin.parent, twin.first)]
    if places:
        # The logged step is trusted, unless the weights clearly belong to a different step.
        near = [each for each in places if abs(each[1] - attempt.first) <= stride]
        if near and not attempt.leader.header.watched:
            attempt.parent = near[0][0]
        else:
            attempt.parent, attempt.shift = places[0][0], places[0][1] - attempt.first
        if attempt.parent and attempt.parent.first < attempt.first:
            return
    else:
        attempt.has_unknown_weights = weights.knows_start(attempt)
    before = [other for other in reversed(earlier) if other.first < attempt.first]
    reaching = (other for other in before if other.reaches(attempt.first, stride))
    attempt.parent = next(reaching, None) or max(before, key=lambda other: other.last, default=None)


class _WeightsSeen:
    """An index of the attempts and steps at which each fingerprint of weights was logged."""

    def __init__(self, attempts: Sequence[Attempt]) -> None:
        self._starts: dict[Attempt, set[str]] = {attempt: set() for attempt in attempts}
        self._places: dict[str, dict[tuple[Attempt, int | None], bool]] = {}
        for attempt in attempts:
            for seen in (seen for file in attempt.files.values() for seen in file.weights):
                places = self._places.setdefault(seen.weights, {})
                places[attempt, seen.after] = seen.save or places.get((attempt, seen.after), False)
                if seen.after is None:
                    self._starts[attempt].add(seen.weights)

    def knows_start(self, attempt: Attempt) -> bool:
        return bool(self._starts[attempt])

    def origins(self, attempt: Attempt) -> list[tuple[Attempt, int | None]]:
        """Return the attempts and steps that had this attempt's starting weights, likeliest first.

        An update at a learning rate of 0 leaves the weights unchanged. So a step whose weights are
        still its attempt's starting weights counts only if a checkpoint was saved there.
        """
        votes: Counter[tuple[Attempt, int | None]] = Counter()
        saves = set()
        for start in self._starts[attempt]:
            for (other, after), is_save in self._places[start].items():
                is_unchanged = after is not None and start in self._starts[other]
                if other is not attempt and (is_save or not is_unchanged):
                    votes[other, after] += 1
                    if is_save:
                        saves.add((other, after))
        return sorted(
            votes,
            key=lambda at: (at in saves, votes[at], at[0].leader.header.started),
            reverse=True,
        )
