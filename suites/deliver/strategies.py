"""Chooses the sources on which the `deliver` laws are tried in this process."""

from collections.abc import Callable, Iterator
from typing import Any

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases, Skip
from feedcheck.suites.deliver.cases import MAKERS, Source
from feedcheck.suites.deliver.subject import DataAdapter

# The first cases have one source from each maker, because a slow adapter may get no further.
_EDGES = [
    Source("generator", 5, 2, built=False),
    Source("arrays", 5, 2),
    Source("from_function", 8, 2, replicas=2),
    Source("torch_iterable", 2, 2, workers=2),
    Source("tf_data", 5, 2, sized=False, built=False),
    Source("py_dataset", 5, 2, built=False),
    Source("grain_dataset", 5, 2),
    Source("distributed", 7, 3, replicas=3),
    Source("torch_map", 5, 2, steps_per_execution=2),
    Source("grain_loader", 5, 2, built=False),
    Source("from_function", 5, 2, sized=False, replicas=2),
    Source("distributed", 5, 4, replicas=3),
    Source("generator", 7, 2, steps_per_execution=3),
    Source("tf_data", 7, 2, drop=True, steps_per_execution=2),
    Source("arrays", 70, 32, built=False, steps_per_execution=2),
    Source("py_dataset", 7, 2, workers=2),
    Source("torch_iterable", 5, 2, sized=False, built=False),
    Source("grain_dataset", 5, 2, drop=True, sized=False),
    Source("torch_map", 5, 2, drop=True),
    *(Source(maker, rows, 2) for rows in (4, 1) for maker in MAKERS),
]
_CHOICES: dict[str, list[Any]] = {
    "drop": [False, True],
    "sized": [True, False],
    "workers": [0, 0, 1, 2, 3],
    "replicas": [1, 2, 3, 4],
    "built": [True, False],
    "steps_per_execution": [1, 1, 2, 3],
}
_MODEL_FIELDS = ("built", "steps_per_execution")


def _simpler(source: Source) -> Iterator[Source]:
    yield from (replace(source, **{name: values[0]}) for name, values in _CHOICES.items())
    for name in ("rows", "batch"):
        if (number := getattr(source, name)) > 1:
            yield from (replace(source, **{name: less}) for less in (number // 2, number - 1))


def sources(
    *,
    with_model: bool = False,
    weighted: bool = False,
    wanted: Callable[[Source], bool] = lambda _: True,
) -> Cases[DataAdapter, Source]:
    def fits(subject: DataAdapter, source: Source) -> bool:
        return wanted(source) and source.batch_count() > 0 and subject.takes(source)

    def boundary(subject: DataAdapter) -> list[Source]:
        plain = {} if with_model else {name: _CHOICES[name][0] for name in _MODEL_FIELDS}
        edges = _EDGES[: len(MAKERS)] if weighted else _EDGES
        return [replace(e, weighted=weighted, **plain) for e in edges if fits(subject, e)]

    def strategy(subject: DataAdapter) -> st.SearchStrategy[Source]:
        makers = [maker for maker in MAKERS if fits(subject, Source(maker, 1, 1))]
        if not makers:
            raise Skip("the law applies to none of the sources that the subject accepts")

        def of(maker: Any) -> st.SearchStrategy[Source]:
            names = [*MAKERS[maker][1], *(_MODEL_FIELDS if with_model else ())]
            fields = {name: st.sampled_from(_CHOICES[name]) for name in names}
            rows, batch = st.integers(1, 12) | st.integers(1, 40), st.integers(1, 9)
            return st.builds(
                Source, st.just(maker), rows, batch, weighted=st.just(weighted), **fields
            )

        return st.sampled_from(makers).flatmap(of).filter(lambda source: fits(subject, source))

    def smaller(subject: DataAdapter, source: Source) -> Iterator[Source]:
        return (each for each in _simpler(source) if each != source and fits(subject, each))

    def premises(subject: DataAdapter, source: Source) -> list[Source]:
        return [replace(source, weighted=False)]

    return Cases(strategy, boundary, smaller=smaller, premises=premises)
