"""An audited run as plain data, from which the reports make a table of restarts and a chart."""

from typing import Literal

from msgspec import Struct

# The verdict is empty for the first attempt, and when `audit.restarts` did not run.
RestartVerdict = Literal["", "confirmed", "lost data", "repeated data", "other data", "not judged"]


class LifeOutline(Struct):
    """One attempt of a job, from its start to its exit. Each later attempt is a restart."""

    first_step: int
    last_step: int
    ranks: int
    # A later restart threw away this attempt's steps from here on. None means that all were kept.
    void_from: int | None = None
    # This many steps of earlier attempts were thrown away when this attempt started.
    thrown_away: int = 0
    verdict: RestartVerdict = ""
    why: str = ""


class Shares(Struct):
    """Each source's share of the rows in a range of steps."""

    first_step: int
    last_step: int
    shares: dict[str, float]


class RunOutline(Struct):
    lives: list[LifeOutline]
    # The step counter grows by this much in each step.
    stride: int = 1
    # Each gap is the first and the last step of a range that is missing from the log.
    gaps: list[tuple[int, int]] = []
    sources: list[Shares] = []
