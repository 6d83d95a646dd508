"""Reading a stream of several laps, or an endless stream, one lap at a time."""

import itertools
from collections.abc import Callable, Iterator

from feedcheck.core import CannotJudge
from feedcheck.suites.epoch.sources import laps_of
from feedcheck.toolkit import Event, Pipeline, Recorder, ids_in
from feedcheck.toolkit.frozen_elements import Digest, Id

# An item is the dotted path of a field, and one id that the field holds.
_Item = tuple[str, Id]
_SPARE_RECORDS = 64


class LapReader:
    """Cuts a loader's single pass into laps of `size` records. A batch may span two laps."""

    def __init__(
        self,
        loader: Pipeline,
        recorder: Recorder,
        size: int,
        is_record: Callable[[Id], bool],
        most_steps: int,
    ) -> None:
        """A lap that has not ended after `most_steps` batches is an error."""
        self._loader, self._recorder, self._most_steps = loader.open(), recorder, most_steps
        self._laps = laps_of(self._batches(), size, lambda item: is_record(item[1]))
        self._steps = 0
        self._is_record = is_record
        self._padding: set[Id] = set()
        self._start = recorder.note("", name=recorder.name("laps"))
        self._size = size

    def read(self) -> Event:
        """Return the next lap as if it were an epoch. It is empty once the stream has ended."""
        loader, events = self._loader, self._recorder.history.events
        take = loader.take(0, f"lap_{loader.epoch}")
        take.code = f"next({self._start.name}, [])"
        recorded, self._steps = len(events), 0
        try:
            lap = next(self._laps, [])
        finally:
            # The script reads the whole lap in one line, and not batch by batch.
            del events[recorded:]
            batches = "(take([each], 1)[0] for each in iterator)"
            is_record = f"lambda id: id not in {sorted(self._padding, key=repr)}"
            self._start.code = f"laps_of({batches}, {self._size}, {is_record})"
        take.elements = [Digest("", tuple((path, (id,)) for path, id in batch)) for batch in lap]
        take.count, take.ended = len(lap), loader.ended
        loader.epoch += 1
        return take

    def _batches(self) -> Iterator[list[_Item]]:
        while elements := self._loader.take(1, "batch").elements:
            self._steps += 1
            if self._steps > self._most_steps:
                raise CannotJudge(
                    f"the stream has not finished a lap after {self._most_steps:,} elements. "
                    "Make it yield the records that it is given, and name their field with "
                    "--set id_field=PATH."
                )
            (batch,) = elements
            fields = batch.ids if isinstance(batch, Digest) else [("", (batch,))]
            items = [(path, id) for path, ids in fields for id in ids]
            self._padding.update(id for _, id in items if not self._is_record(id))
            yield items


def distinct_ids(loader: Pipeline, overlap: int, most_steps: int) -> set[Id]:
    """Return the ids of a stream whose lap has an unknown size. Read until no new id comes."""
    seen: set[Id] = set()
    ids_read = steps = 0
    for count in (2**power for power in itertools.count()):
        take, known = loader.take(count, "part"), len(seen)
        ids = ids_in(take.elements)
        seen.update(ids)
        ids_read, steps = ids_read + len(ids), steps + take.count
        has_gone_round = len(seen) == known and ids_read > 3 * known + overlap + _SPARE_RECORDS
        if take.ended or has_gone_round:
            break
        if steps > 4 * most_steps:
            raise CannotJudge(
                f"the stream still has new ids after {steps:,} elements. Give it less data, or "
                "name a field that does not count the laps with --set id_field=PATH."
            )
    return seen
