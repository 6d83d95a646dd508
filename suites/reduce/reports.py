"""Defines what the ranks of one run report, as plain data."""

from typing import Literal

from msgspec import Struct

from feedcheck.suites.common.job_processes import Imports

# Rounding grows with the depth of a model, so these are several times each format's precision.
_TOLERANCES = {"bfloat16": 5e-2, "float16": 1e-2}
# These are a result's numbers, by their path in the result. A single number is a list of one.
Numbers = dict[str, list[float]]


class TensorRows(Struct):
    """The rows of one tensor, as watch/update_contents.py gives them."""

    rows: list[list[int]]
    shape: list[int]


class Backward(Struct):
    """The data behind one backward pass: as the model got it, and as a DataLoader yielded it."""

    given: list[TensorRows]
    fetched: list[TensorRows]


class Raised(Struct):
    name: str
    text: str
    stack: list[str]
    # Whether the subject's own code raised a ValueError, which is how it refuses a case.
    is_refusal: bool


class RankReport(Struct):
    rank: int = 0
    world_size: int = 1
    batches: list[Backward] = []
    # This many backward passes had their gradient cleared before the update.
    cleared: int = 0
    gradient: list[float] | None = None
    parameters: int = 0
    # This is None if the function returned None, or did not return.
    result: Numbers | None = None
    raised: Raised | None = None
    watcher_error: str = ""
    uses_loader: bool = False
    dataset_size: int | None = None
    switched_off: list[str] = []
    precisions: list[str] = []
    imports: Imports | None = None
    versions: dict[str, str] = {}


class RunReport(Struct):
    # These are in the order of their ranks.
    ranks: list[RankReport]
    ending: Literal["reported", "exited", "crashed", "hung"]
    output: str = ""
    seconds: float = 0.0

    @property
    def first(self) -> RankReport:
        return self.ranks[0] if self.ranks else RankReport()

    @property
    def raised(self) -> Raised | None:
        return next((each.raised for each in self.ranks if each.raised), None)

    @property
    def numbers(self) -> Numbers:
        """Return the gradient of a training run, or the result of an evaluation."""
        if self.first.gradient is not None:
            return {"gradient": self.first.gradient}
        return self.first.result or {}

    def tolerance(self, least: float) -> float:
        return max([least, *(_TOLERANCES.get(each, 0.0) for each in self.first.precisions)])
