"""Finding the length of a loader's stream. It is counted and never timed, so machines agree."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from feedcheck.core import Violation
from feedcheck.core.exceptions import Evidence
from feedcheck.suites.programs.loaders import Loaders
from feedcheck.suites.programs.sizing import FURTHEST as FURTHEST
from feedcheck.toolkit import MOST_RECORDS, elements_of
from feedcheck.toolkit.frozen_elements import Frozen
from feedcheck.toolkit.record_ids import integers_in

# A stream of up to this many elements is cut at every position.
SHORT = 16
# After a cut, the whole rest is compared if the stream has up to WHOLE_REST_UP_TO elements. In a
# longer stream, the comparison may stop after WINDOW elements.
WHOLE_REST_UP_TO, WINDOW = 500, 32
# A factory's own data is read this far to find its end, or on request as far as FURTHEST.
OWN_DATA_LIMIT = 2_048
# This many elements are kept, to see whether they differ from each other.
SAMPLE = 256
_SPARE_ELEMENTS, _ELEMENTS_PER_RECORD = 1_000, 20
_LAPS = 3
_OWN_DATA_WINDOW = 200


class Stream(NamedTuple):
    """What reading one epoch of a loader has shown."""

    # This many elements were read. If `ends` is False, there were more.
    length: int
    ends: bool
    has_epochs: bool = False
    varied: bool = False
    # This is what len() returned.
    declared: int | None = None
    # Only the cases beyond the required ones may depend on this.
    seconds_per_element: float = 0.0
    # If the loader raised or hung, this says how.
    violation: Evidence | None = None
    # This is the length, or the furthest cut worth trying in a stream that does not end.
    last_cut: int = 0
    # These are hashes of the elements that were kept, and of which record is at which place.
    hash: int = 0
    layout: int = 0
    # This is True if each epoch is a single batch, as in full-batch training.
    is_one_batch: bool = False

    def whole_rest(self, cut: int, records: Sequence[int] | None) -> int:
        """Return a window that holds the rest of the stream, with room for surplus elements."""
        if self.ends:
            return max(2 * self.length - cut, 0) + 100
        beyond = _OWN_DATA_WINDOW if records is None else len(records) + 16
        return max(self.last_cut - cut, 0) + beyond


def counting_limit(records: Sequence[int] | None) -> int:
    if records is None:
        return OWN_DATA_LIMIT
    return _SPARE_ELEMENTS + _ELEMENTS_PER_RECORD * len(records)


def count_stream(loaders: Loaders, limit: int) -> Stream:
    loaders.elements_to_keep = limit
    try:
        loader = loaders.new()
        declared = loader.declared_length()
        # A wrong len() is for epoch.length to find, so here it says only how far to read.
        if declared is not None and declared <= MOST_RECORDS:
            limit = max(limit, 2 * declared + 100)
        loader.take(1, "first")
        started = time.monotonic()
        loader.take(SAMPLE - 1, "sample")
        loader.take(limit - SAMPLE)
    except Violation as violation:
        return Stream(_elements_read(loaders), ends=True, violation=violation.evidence)
    length = _elements_read(loaders)
    sample = tuple(elements_of(loader.takes))
    pace = (time.monotonic() - started) / max(length, 1)
    ends, varied = loader.ended, len({*sample}) > 1
    stream = Stream(length, ends, loader.has_epochs, varied, declared, pace, hash=hash(sample))
    is_one_batch = length == 1 and loader.has_epochs and not isinstance(sample[0], int | str)
    return stream._replace(is_one_batch=is_one_batch, layout=_layout(sample, loaders.case.records))


def _layout(elements: Sequence[Frozen], records: Sequence[int] | None) -> int:
    """Return a hash that is equal for two streams which differ only in their records' ids."""
    # Id 0 is falsy, so a loader may treat it differently from the others.
    places = {record: (place, record == 0) for place, record in enumerate(records or ())}
    layout = [tuple(places.get(n, n) for n in integers_in(each)) for each in elements[:SHORT]]
    # If the ids are not in the elements as integers, there is no telling what they decide.
    has_ids = any(isinstance(each, tuple) for element in layout for each in element)
    return hash((len(places), *layout) if has_ids else (repr(records), *elements))


def _elements_read(loaders: Loaders) -> int:
    events = loaders.recorder.history.events
    return sum(event.count for event in events if event.rank == loaders.rank)


def longest(streams: Sequence[Stream], records: Sequence[int] | None) -> Stream:
    """Return the one stream that stands for the streams of all ranks."""
    stream = max(streams, key=lambda each: (bool(each.violation), not each.ends, each.length))
    stream = stream._replace(layout=hash(tuple(each.layout for each in streams)))
    if stream.ends:
        return stream._replace(last_cut=stream.length)
    laps = stream.length if records is None else _LAPS * len(records) + 4
    return stream._replace(last_cut=min(laps, FURTHEST))
