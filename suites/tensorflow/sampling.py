"""The law about `tf.random.stateless_parameterized_truncated_normal`."""

import math
from typing import Annotated, Any, Literal

from hypothesis import strategies as st
from msgspec import Meta, Struct

from feedcheck.core import Violation, calling, law
from feedcheck.suites.tensorflow.subject import Library, cases, hosts, plain, require_equal

_API = "random.stateless_parameterized_truncated_normal"
_SAMPLES = 10_000
# By the Dvoretzky-Kiefer-Wolfowitz inequality, a correct sampler exceeds this distance less than
# once in 10**12 tries.
_GREATEST_DISTANCE = math.sqrt(math.log(2e12) / (2 * _SAMPLES))


class Draw(Struct, frozen=True):
    """The arguments of one call. `means` is a column and `stddevs` is a row, so they broadcast."""

    means: Annotated[list[float], Meta(min_length=1)]
    stddevs: Annotated[list[Annotated[float, Meta(gt=0)]], Meta(min_length=1)]
    # The lower bound and the width of the range are in standard deviations.
    low: float
    width: Annotated[float, Meta(gt=0)]
    samples: list[Annotated[int, Meta(ge=1)]] = []
    seed: tuple[int, int] = (0, 0)
    dtype: Literal["float32", "float64"] = "float32"


def _parameters(case: Draw) -> dict[str, Any]:
    import numpy as np

    means, stddevs = np.array(case.means)[:, None], np.array(case.stddevs)
    means, stddevs = (each.reshape(()) if each.size == 1 else each for each in (means, stddevs))
    low = means + case.low * stddevs
    found = {"means": means, "stddevs": stddevs, "minvals": low}
    found["maxvals"] = low + case.width * stddevs
    return {name: np.asarray(value, case.dtype) for name, value in found.items()}


def _sample(subject: Library, case: Draw, samples: list[int], seed: tuple[int, int]) -> Any:
    parameters = _parameters(case)
    shape = [*samples, *parameters["minvals"].shape]
    with calling(f"tf.{_API}(shape={shape})"):
        tensor = subject.api(_API)(shape=shape, seed=list(seed), **parameters)
    require_equal("the dtype or shape", (case.dtype, shape), plain(tensor)[:2])
    return tensor.numpy()


def _distance(values: Any, mean: float, stddev: float, low: float, high: float) -> float:
    """Return the Kolmogorov-Smirnov distance of `values` from the truncated normal distribution."""
    import numpy as np

    # erfc is precise only in the upper tail, so the lower tail is mirrored.
    scale = math.copysign(stddev * math.sqrt(2), low + high - 2 * mean)
    first, last, *tails = (math.erfc((x - mean) / scale) for x in [low, high, *values.tolist()])
    quantiles = np.sort((np.array(tails) - first) / (last - first))
    return float(np.abs(quantiles - (np.arange(len(tails)) + 0.5) / len(tails)).max())


@law(
    "tensorflow.truncated-normal",
    cases(
        st.builds(
            Draw,
            st.lists(st.sampled_from([0.0, 1.0, -2.5, 30.0]), min_size=1, max_size=2),
            st.lists(st.sampled_from([1.0, 0.1, 7.0]), min_size=1, max_size=3),
            st.sampled_from([-2.0, 0.0, -0.5, 1.0, 3.0, -8.0, 6.0]),
            st.sampled_from([4.0, 1.0, 0.25, 20.0]),
            st.lists(st.integers(1, 4), max_size=2),
            st.tuples(st.integers(0, 2**31 - 1), st.integers(0, 2**31 - 1)),
            st.sampled_from(["float32", "float64"]),
        ),
        Draw([0.0], [1.0], -2.0, 4.0, [3]),
        Draw([1.0, -2.5], [1.0, 0.1, 7.0], -0.5, 1.0, [4], (1, 2)),
        Draw([30.0], [0.1], 6.0, 20.0, [], (3, 4), "float64"),
        Draw([0.0, 1.0], [7.0], -8.0, 1.0, [2, 1]),
    ),
    hosts=hosts,
)
def truncated_normal(subject: Library, case: Draw) -> None:
    """`stateless_parameterized_truncated_normal` depends on its seed alone, puts samples to the
    left of the parameters' broadcast shape, keeps to the bounds, and follows the distribution.
    """
    import numpy as np

    twice = [_sample(subject, case, case.samples, case.seed).tolist() for _ in range(2)]
    require_equal("a second draw with the same seed", *twice)
    values = _sample(subject, case, [_SAMPLES], case.seed)
    if (values == _sample(subject, case, [_SAMPLES], (case.seed[0], case.seed[1] ^ 1))).all():
        raise Violation("repeated", "another seed gives the same values")
    parameters = [
        each.ravel().tolist() for each in np.broadcast_arrays(*_parameters(case).values())
    ]
    for column, mean, stddev, low, high in zip(
        values.reshape(_SAMPLES, -1).T, *parameters, strict=True
    ):
        asked = f"with mean {mean:g}, stddev {stddev:g} and bounds [{low:g}, {high:g}]"
        slack = 4 * float(np.finfo(case.dtype).eps) * max(abs(mean), abs(low), abs(high))
        least, greatest = float(column.min()), float(column.max())
        if not low - slack <= least <= greatest <= high + slack:
            span = f"values span [{least!r}, {greatest!r}]"
            raise Violation("changed", "values lie outside the bounds", [asked, span])
        if (distance := _distance(column, mean, stddev, low, high)) > _GREATEST_DISTANCE:
            gap = f"the distribution function is off by {distance:.3f}"
            limit = f"chance explains {_GREATEST_DISTANCE:.3f} in {_SAMPLES:,} samples"
            raise Violation(
                "changed", "the values have the wrong distribution", [asked, f"{gap}; {limit}"]
            )
