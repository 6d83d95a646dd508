"""An audited run as plain data, from which reports make its table of restarts and its picture."""

from typing import Literal

from msgspec import Struct

# It is empty for the first life, and where restarts were not asked about.
RestartVerdict = Literal["", "confirmed", "lost data", "repeated data", "other data", "not judged"]


class LifeOutline(Struct):
    """A job from one start to its end. Each life but the first begins with a restart."""

    first_step: int
    last_step: int
    ranks: int
    # The final model has not learnt from this life's steps from here on. None if it has from all.
    void_from: int | None = None
    # How many steps of earlier work the restart threw away.
    thrown_away: int = 0
    verdict: RestartVerdict = ""
    why: str = ""


class Shares(Struct):
    """Each source's share of the rows in some steps."""

    first_step: int
    last_step: int
    shares: dict[str, float]


class RunOutline(Struct):
    lives: list[LifeOutline]
    # The distance from one step to the next.
    stride: int = 1
    # The first and the last step of each part that is missing from the log.
    gaps: list[tuple[int, int]] = []
    sources: list[Shares] = []
