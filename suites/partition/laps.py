"""Reading an endless stream of ids until it has cycled through its records several times."""

import itertools

from feedcheck.core import CannotJudge
from feedcheck.suites.programs.loaders import Loaders
from feedcheck.suites.programs.sizing import FURTHEST
from feedcheck.toolkit import Event, ids_in
from feedcheck.toolkit.frozen_elements import Id

_LAPS, _SPARE_RECORDS = 4, 64
# One record may fill this many steps, as a long document does.
_STEPS_IN_A_RECORD = 8


def read_laps(loaders: Loaders, records: int) -> Event:
    """Read the newest loader. `records` is the number of records in a lap, or 0 if unknown."""
    loader, recorder, name = loaders.built[-1], loaders.recorder, f"rank_{loaders.rank}"
    whole = loader.take(1, name)
    start = len(recorder.history.events)
    seen, met = {*ids_in(whole.elements)}, len(runs_in(whole))
    while not (loader.ended or recorder.raised):
        wanted = _LAPS * (records or len(seen)) + _SPARE_RECORDS
        if met >= wanted or whole.count >= _STEPS_IN_A_RECORD * wanted:
            break
        if not records and whole.count > FURTHEST:
            raise CannotJudge(
                f"the stream has not gone round {_LAPS} times after {FURTHEST:,} steps. Give it "
                "less data, or name a field that does not count the laps with --set id_field=PATH."
            )
        part = loader.take(max(whole.count // 4, 1), name)
        seen.update(ids_in(part.elements))
        met += len(runs_in(part))
        whole.elements += part.elements
        whole.count += part.count
    # One event stands for all the parts, so that a script reads them in one line.
    del recorder.history.events[start:]
    whole.ended = loader.ended
    asked = whole.count + 1 if whole.ended else whole.count
    whole.code = f"{whole.code.rpartition(', ')[0]}, {asked})"
    return whole


def runs_in(take: Event) -> list[Id]:
    """Return the take's ids. An id that comes several times in a row is listed once."""
    return [record for record, _ in itertools.groupby(ids_in(take.elements))]
