"""Compares results and gradients, which are plain lists of floats here."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from feedcheck.suites.reduce.reports import Numbers

Vector = Sequence[float]
# Trainer.evaluate and its like return their speed beside their metrics.
_TIMING = re.compile(r"(?<![a-z])(run)?time(?![a-z])|second|elapsed|duration|throughput|latency")
# A mean whose terms cancel is left with the rounding of those terms, however small it is itself.
_SMALLEST_SCALE = 1e-3


class RecordWeights(NamedTuple):
    """How a gradient is made up of the gradients that its records have by themselves."""

    # This is None if the records' gradients are too much alike to be told apart.
    weights: list[float] | None
    # This fraction of the gradient is not explained by any weighted sum of the records' gradients.
    unexplained: float


def distance(expected: Vector, found: Vector, least_scale: float = 0.0) -> float:
    """Return the length of the difference, as a fraction of the length of `expected`."""
    if len(expected) != len(found):
        return math.inf
    # An array of metrics may have NaN for a class with no records, as long as both runs have it.
    pairs = [
        (a, b)
        for a, b in zip(expected, found, strict=True)
        if math.isfinite(a) or repr(a) != repr(b)
    ]
    if not all(math.isfinite(a - b) for a, b in pairs):
        return math.inf
    expected, found = [a for a, _ in pairs], [b for _, b in pairs]
    apart, scale = math.dist(expected, found), max(math.hypot(*expected), least_scale)
    if not apart:
        return 0.0
    return apart / scale if scale else math.inf


def timings(result: Numbers) -> list[str]:
    return [path for path in result if _TIMING.search(path.lower())]


def differences(expected: Numbers, found: Numbers, tolerance: float) -> list[str]:
    """Return the paths at which two results, or two gradients, differ by more than rounding."""
    paths = [path for path in expected | found if path not in timings(expected | found)]
    least = 0.0 if "gradient" in expected else _SMALLEST_SCALE
    return [
        path
        for path in paths
        if distance(expected.get(path, ()), found.get(path, ()), least) > tolerance
    ]


def scale_between(expected: Vector, found: Vector, tolerance: float) -> float | None:
    """Return the one factor that turns `expected` into `found`, or None if there is none."""
    factor = sum(a * b for a, b in zip(expected, found, strict=True)) / math.hypot(*expected) ** 2
    scaled = [factor * each for each in expected]
    return factor if distance(scaled, found) <= tolerance else None


def weights_in(gradient: Vector, alone: Sequence[Vector], tolerance: float) -> RecordWeights:
    import numpy as np

    columns, whole = np.array(alone).T, np.array(gradient)
    weights = np.linalg.lstsq(columns, whole, rcond=None)[0]
    unexplained = distance(gradient, (columns @ weights).tolist())
    are_distinct = np.linalg.matrix_rank(columns, tolerance * np.abs(columns).max()) == len(alone)
    return RecordWeights(weights.tolist() if are_distinct else None, unexplained)
