"""From a log's files to the job's lives: their order, and which life each restart went on from.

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

# Two clocks are expected to differ by less than this.
_SKEW_SECONDS = 900.0
_ONE_EACH = "Give each job a folder of its own"


@dataclass(eq=False)
class Life:
    """All ranks of a job, from one start to its end."""

    # By rank, in order.
    files: dict[int, File]
    # Its place in the run. Life n, but for the first, begins with restart n.
    number: int = 0
    # The life whose checkpoint it loaded. None for one that starts from the beginning.
    parent: "Life | None" = None
    # What to add to its logged steps to get the model's, where its weights have told.
    shift: int = 0
    # Whether it began with weights that no earlier life is known to have had.
    has_strange_weights: bool = False
    # The final model has learnt nothing from its steps from here on.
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
    def is_adrift(self) -> bool:
        """Whether nothing says which of the model's steps its steps are."""
        return self.has_strange_weights and self.leader.header.watched

    @property
    def has_lost_its_weights(self) -> bool:
        """Whether its parent saved at its first step, and yet it began with other weights."""
        parent = self.parent
        if not (self.has_strange_weights and parent and parent.size == self.size):
            return False
        before = self.first - parent.shift - 1
        return any(each.save and each.after == before for each in parent.leader.weights)

    def reaches(self, step: int, stride: int) -> bool:
        """Whether it may have saved a checkpoint from which a job goes on at this step."""
        return self.first < step and (self.is_cut_short or step <= self.last + stride)


def lives_of(files: Sequence[File], stride: int, *, one_program: bool) -> list[Life]:
    """In order. The last one has the final model."""
    lives = sorted(_grouped(files), key=lambda life: life.leader.header.started)
    for earlier, later in itertools.pairwise(lives):
        _require_one_job(earlier.leader, later.leader, one_program=one_program)
    lives = _ordered(lives, stride)
    for number, life in enumerate(lives):
        life.number = number
    chain = [lives[-1]]
    while chain[-1].parent:
        chain.append(chain[-1].parent)
    chain.reverse()
    for life, bound in zip(chain, rules.void_from([life.first for life in chain]), strict=True):
        life.void_from = bound
    return lives


def _grouped(files: Sequence[File]) -> list[Life]:
    """The ranks of one life agree on the job's size and its first step. `files` is oldest first."""
    alike: dict[tuple[int, int], dict[int, list[File]]] = {}
    for file in files:
        by_rank = alike.setdefault((file.header.world_size, file.first_step), {})
        by_rank.setdefault(file.header.rank, []).append(file)
    lives: list[Life] = []
    for by_rank in alike.values():
        times = [file.header.started for file in max(by_rank.values(), key=len)]
        members: list[dict[int, File]] = [{} for _ in times]
        for rank, own in by_rank.items():
            free = 0
            for index, file in enumerate(own):
                # A rank that has fewer files than others gives each to the life nearest in time.
                choices = range(free, len(times) - len(own) + index + 1)
                chosen = min(choices, key=lambda n: abs(times[n] - file.header.started))
                members[chosen][rank], free = file, chosen + 1
        lives += map(Life, members)
    return lives


def _require_one_job(earlier: File, later: File, *, one_program: bool) -> None:
    one, other = earlier.header, later.header
    names = f"{earlier.path} and {later.path}"
    if one_program and one.program != other.program:
        raise CannotJudge(
            f"{names} are of different jobs, {one.program} and {other.program}. {_ONE_EACH}. If "
            "the script was only renamed, --set programs=any, which takes any two jobs for one."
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


def _ordered(by_clock: list[Life], stride: int) -> list[Life]:
    """By the clock, except that a life waits for the one whose checkpoint it needs."""
    weights = _WeightsSeen(by_clock)
    placed: list[Life] = []
    waiting = list(by_clock)
    while waiting:
        ready = (life for life in waiting if not _must_wait(life, placed, waiting, weights, stride))
        life = next(ready, waiting[0])
        _find_parent(life, placed, weights, stride)
        waiting.remove(life)
        placed.append(life)
    last = placed[-1]
    furthest = max(reversed(placed), key=lambda life: life.last)
    pause = last.leader.header.started - furthest.leader.last_time
    if not _share_a_clock(last, furthest) and pause < _SKEW_SECONDS and not last.is_adrift:
        # The clocks cannot tell which of these came last, so the model is the one that got further.
        placed.remove(furthest)
        placed.append(furthest)
    return placed


def _share_a_clock(one: Life, other: Life) -> bool:
    return one.leader.header.host == other.leader.header.host


def _must_wait(
    life: Life, placed: list[Life], waiting: list[Life], weights: "_WeightsSeen", stride: int
) -> bool:
    if life.leader.header.watched:
        origins = [other for other, after in weights.origins(life) if after is not None]
        return bool(origins) and not any(other in placed for other in origins)
    if any(other.reaches(life.first, stride) for other in reversed(placed)):
        return False
    return any(
        other.first < life.first <= other.last + stride
        and (
            not _share_a_clock(life, other)
            or other.leader.header.started - life.leader.header.started < _SKEW_SECONDS
        )
        for other in waiting
    )


def _find_parent(life: Life, earlier: list[Life], weights: "_WeightsSeen", stride: int) -> None:
    if not earlier:
        return
    origins = [(other, after) for other, after in weights.origins(life) if other in earlier]
    # Each life that the weights may come from, with the step that follows them.
    places: list[tuple[Life | None, int]] = [
        (other, after + other.shift + stride) for other, after in origins if after is not None
    ]
    if not places and origins:
        twin = origins[0][0]
        life.has_strange_weights = twin.has_strange_weights
        places = [(twin.parent, twin.first)]
    if places:
        # The job's own step is believed, unless the weights are clearly of another.
        near = [each for each in places if abs(each[1] - life.first) <= stride]
        if near and not life.leader.header.watched:
            life.parent = near[0][0]
        else:
            life.parent, life.shift = places[0][0], places[0][1] - life.first
        if life.parent and life.parent.first < life.first:
            return
    else:
        life.has_strange_weights = weights.knows_start(life)
    before = [other for other in reversed(earlier) if other.first < life.first]
    reaching = (other for other in before if other.reaches(life.first, stride))
    life.parent = next(reaching, None) or max(before, key=lambda other: other.last, default=None)


class _WeightsSeen:
    """Where each fingerprint was taken. Sharded ranks each have their own."""

    def __init__(self, lives: Sequence[Life]) -> None:
        self._starts: dict[Life, set[str]] = {life: set() for life in lives}
        self._places: dict[str, dict[tuple[Life, int | None], bool]] = {}
        for life in lives:
            for seen in (seen for file in life.files.values() for seen in file.weights):
                places = self._places.setdefault(seen.weights, {})
                places[life, seen.after] = seen.save or places.get((life, seen.after), False)
                if seen.after is None:
                    self._starts[life].add(seen.weights)

    def knows_start(self, life: Life) -> bool:
        return bool(self._starts[life])

    def origins(self, life: Life) -> list[tuple[Life, int | None]]:
        """The other lives that had its first weights, each with the step after which it did.

        The likeliest comes first. An update at a learning rate of 0 leaves the weights as they
        were, so a life that merely had them counts only if they were not also its first.
        """
        votes: Counter[tuple[Life, int | None]] = Counter()
        saves = set()
        for start in self._starts[life]:
            for (other, after), is_save in self._places[start].items():
                is_unchanged = after is not None and start in self._starts[other]
                if other is not life and (is_save or not is_unchanged):
                    votes[other, after] += 1
                    if is_save:
                        saves.add((other, after))
        return sorted(
            votes,
            key=lambda at: (at in saves, votes[at], at[0].leader.header.started),
            reverse=True,
        )
