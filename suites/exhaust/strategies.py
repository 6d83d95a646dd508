"""Chooses the datasets on which the `exhaust` laws are tried. Each law filters them."""

from collections.abc import Callable, Iterator
from typing import Any

from hypothesis import strategies as st
from msgspec.structs import replace

from feedcheck.core import Cases
from feedcheck.suites.exhaust.cases import ELEMENTS, Feed
from feedcheck.suites.exhaust.subject import StepReader

# Each dataset is tried both distributed whole and distributed from a function.
_EDGES = [
    Feed(3, 2, replicas=2),
    Feed(1, 1),
    Feed(0, 2, replicas=2),
    Feed(7, 2, replicas=2, drop_remainder=True),
    Feed(3, 2, replicas=2, element="sparse"),
    Feed(5, 4, replicas=3, element="dict"),
    Feed(2, 1, replicas=4, keep="all", element="ragged"),
    Feed(3, 2, replicas=2, passes=None),
    Feed(1, 2, replicas=2, keep="none"),
    Feed(1, 2, replicas=2, keep="none", passes=None),
    Feed(8, 4, replicas=4, drop_remainder=True),
    Feed(3, 2, strategy="one-device", element="strings"),
    Feed(5, 3, replicas=2, strategy="central-storage", keep="odd", passes=2),
    Feed(1, 2, replicas=2, drop_remainder=True),
    Feed(2, 1, replicas=2, passes=0),
    Feed(0, 1, passes=None),
    Feed(70, 2, replicas=2),
]


@st.composite
def _feeds(draw: st.DrawFn) -> Feed:
    strategy = draw(st.sampled_from(["mirrored", "mirrored", "central-storage", "one-device"]))
    fields: dict[str, Any] = {
        "strategy": strategy,
        "replicas": 1 if strategy == "one-device" else draw(st.sampled_from([1, 2, 3, 4])),
        "rows": draw(st.integers(0, 12) | st.integers(0, 40)),
        "batch": draw(st.integers(1, 9)),
        "from_function": draw(st.booleans()),
        "drop_remainder": draw(st.booleans()),
        "keep": draw(st.sampled_from(["", "", "all", "odd", "none"])),
        "passes": draw(st.sampled_from([1, 1, 1, 2, None, 0])),
        "element": draw(st.sampled_from(list(ELEMENTS))),
    }
    return Feed(**fields)


def _simpler(feed: Feed) -> Iterator[Feed]:
    plain = Feed(1, 1)
    for name in Feed.__struct_fields__:
        yield replace(feed, **{name: getattr(plain, name)})
    for name in ("rows", "batch", "replicas"):
        if (number := getattr(feed, name)) > 1:
            yield from (replace(feed, **{name: less}) for less in (number // 2, number - 1))


def feeds(
    wanted: Callable[[Feed], object], *, empty_sparse: bool = False
) -> Cases[StepReader, Feed]:
    def fits(subject: StepReader, feed: Feed) -> bool:
        # TensorFlow's iterator itself raises on such a batch, which no subject can fix.
        if feed.cuts_empty_sparse and not (empty_sparse and subject.options.empty_sparse):
            return False
        return bool(wanted(feed))

    edges = [replace(edge, from_function=way) for edge in _EDGES for way in (False, True)]
    return Cases(
        strategy=lambda subject: _feeds().filter(lambda feed: fits(subject, feed)),
        boundary=lambda subject: (edge for edge in edges if fits(subject, edge)),
        smaller=lambda subject, feed: (f for f in _simpler(feed) if f != feed and fits(subject, f)),
    )
