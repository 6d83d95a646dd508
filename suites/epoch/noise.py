"""The law about random augmentation. The docs show why it does not fail by chance."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from feedcheck.core import CannotJudge, Skip, law
from feedcheck.core.phrases import counted, shortened
from feedcheck.suites.epoch import sources
from feedcheck.suites.epoch.cases import Loading
from feedcheck.suites.epoch.laws import ONCE
from feedcheck.suites.epoch.randomness import LARGE, large_loaders
from feedcheck.suites.epoch.search import cases_of
from feedcheck.suites.epoch.subject import REQUIRED_PASSES, Reiterable, read_passes
from feedcheck.suites.programs.loaders import Loaders
from feedcheck.toolkit import Anomaly, Event, ids_in
from feedcheck.toolkit.frozen_elements import Id
from feedcheck.toolkit.id_checks import IdReader
from feedcheck.toolkit.script_helpers import exit_if

_CHANCE = 1e-11
_FLOAT32_VALUES = 2**23


def _has_noise(subject: Reiterable) -> None:
    if not subject.options.noise:
        raise Skip("option noise names no field")


@law("epoch.noise", cases_of(_has_noise, sizes=large_loaders, records=LARGE), needs=ONCE)
def noise(subject: Reiterable, case: Loading) -> None:
    """Random augmentation is not repeated between records, workers or epochs."""
    path, recorder, setup = subject.options.noise, subject.recorder, subject.setup_for(case)
    read_ids = IdReader(subject.options.id_field, recorder.history.kinds)
    # The key is the epoch and the record, since a record that pads a batch may keep its noise.
    by_record: dict[tuple[int, Id], Any] = {}

    def read(loaders: Loaders) -> list[Event]:
        def keep(element: Any) -> Any:
            ids = read_ids(element)
            for record, draw in _paired(ids_in([ids]), _draws(element, path, ids)):
                if subject.without_padding([record], case):
                    by_record[loaders.built[-1].epoch, record] = draw
            return ids

        return read_passes(loaders, REQUIRED_PASSES, setup._replace(keep=keep))

    takes = subject.on_rank(case, None, read)
    counts, limit = Counter(by_record.values()), _repeats_beyond_chance(len(by_record))
    anomaly = None
    if (repeats := len(by_record) - len(counts)) >= limit:
        draw = counts.most_common(1)[0][0]
        same = [(epoch, record) for (epoch, record), each in by_record.items() if each == draw]
        places = " and of ".join(
            f"record {record!r} in epoch {epoch}" for epoch, record in same[:3]
        )
        example = f"{shortened(str([*draw]), 60)} is the noise of {places}"
        anomaly = Anomaly("not-random", f"{counted(repeats, 'value')} of noise recur", [example])
        if len({epoch for epoch, _ in same}) == len(same):
            anomaly.cause = "each-epoch"
    for take in takes:
        part = "iterator"
        if subject.options.endless:
            part = f"itertools.islice(iterator, {take.count})"
        take.code = f"[draws_in(each, {path!r}, len(take([each], 1)[0])) for each in {part}]"
    recorder.note(f"sum({' + '.join(take.name for take in takes)}, [])", name="draws")
    check = exit_if(f"len(draws) - len(set(draws)) >= {limit}", "noise recurs: {sorted(draws)}")
    recorder.require(anomaly, check)


def _draws(element: Any, path: str, ids: Any) -> list[tuple[float, ...]]:
    draws = sources.draws_in(element, path, len(ids_in([ids])))
    if not draws and ids_in([ids]):
        raise CannotJudge(
            f"option noise is {path!r}, but {shortened(repr(element), 120)} has none."
        )
    if kinds := {type(leaf).__name__ for draw in draws for leaf in draw} - {"float"}:
        raise CannotJudge(
            f"option noise names {path!r}, which holds {kinds.pop()} values. Those repeat by "
            "chance: name a field with a random float."
        )
    if "float16" in repr(element) and all(len(draw) < 3 for draw in draws):
        raise CannotJudge("16-bit floats repeat by chance: give option noise a float32 field.")
    return draws


def _paired(ids: list[Id], draws: list[Any]) -> Iterator[tuple[Id, Any]]:
    return zip(ids if len(ids) == len(draws) else ids[:1], draws, strict=False)


def _repeats_beyond_chance(values: int) -> int:
    """Return how many repeats chance cannot explain: three, or more among very many values."""
    mean = values**2 / 2 / _FLOAT32_VALUES
    counts = itertools.count(max(3, math.ceil(2 * mean)))
    limit = math.log(_CHANCE)
    return next(k for k in counts if k * math.log(mean or 1e-9) - math.lgamma(k + 1) < limit)
