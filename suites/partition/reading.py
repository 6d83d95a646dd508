"""Reading one rank's stream, in whichever process that rank lives."""

import contextlib
import copy
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from feedcheck.core import CannotJudge, SetAside, Violation, calling
from feedcheck.core.addresses import load
from feedcheck.core.calls import activity
from feedcheck.core.messages import shortened, unknown
from feedcheck.suites.partition.cases import Split
from feedcheck.toolkit import protocols
from feedcheck.toolkit.arrays import Array
from feedcheck.toolkit.elements import Freezer, Frozen, Node, integers_by_field, show
from feedcheck.toolkit.factory import Factory
from feedcheck.toolkit.seeds import seed_globals

_NOT_RESUMABLE = "the streams cannot be saved and restored"
GIVEN = ("records", "rank", "world_size")
# A restarted job has other global seeds.
_AFTER_RESTART = 500
_STEPS_PER_RECORD, _SPARE_STEPS = 4, 1_000

# The integers in one element.
Step = list[int]


class Reading(NamedTuple):
    steps: list[Step]
    # The same integers, by the field that they came from.
    fields: dict[str, set[int]]
    # What a restored pipeline went on with, if the rank was saved.
    restored: list[Step]


class Rank:
    def __init__(self, factory: Factory, id_field: str, case: Split, rank: int, seed: int) -> None:
        self._factory, self._id_field = factory, id_field
        self._case, self._rank, self._seed = case, rank, seed
        self._fields: dict[str, set[int]] = {}
        self._freeze = Freezer(keep_whole=True)

    def read(self) -> Reading:
        built = self._build()
        if not (hasattr(built, "__iter__") or hasattr(built, "__getitem__")):
            raise CannotJudge(
                f"the factory returned a {type(built).__name__}, which is not iterable."
            )
        driver = protocols.IterableDriver(built, built)
        if self._case.epoch:  # what one pass leaves behind can spoil the next
            self._rest(driver.open(self._case.epoch - 1))
        with _opened(driver, self._case.epoch) as iterator:
            return Reading(self._rest(iterator), self._fields, [])

    def read_with_restart(self) -> Reading:
        cut, epoch = self._case.cut, self._case.epoch
        driver = self._driver()
        with _opened(driver, epoch) as iterator:
            before = self._take(iterator, cut)
            state = _state_of(driver)
            with calling("copying the state"), contextlib.suppress(Exception):
                state = copy.deepcopy(state)
            rest = self._rest(iterator) if len(before) == cut else []
        self._seed += _AFTER_RESTART
        driver = self._driver()
        driver.load(state, epoch)
        with _opened(driver, epoch) as iterator:
            restored = self._rest(iterator)
        # From the end of an epoch, a loader may go straight into the next.
        if not rest and driver.has_epochs and len(restored) == len(before):
            restored = []
        return Reading(before + rest, self._fields, restored)

    def _build(self) -> Any:
        seed_globals(self._seed)
        values = (list(self._case.records), self._rank, self._case.world_size)
        return self._factory.build(dict(zip(GIVEN, values, strict=True)), self._case.params)

    def _driver(self) -> protocols.Driver:
        built = self._build()
        try:
            return protocols.detect(built)
        except CannotJudge:
            raise SetAside(_NOT_RESUMABLE) from None

    def _rest(self, iterator: Any) -> list[Step]:
        limit = _STEPS_PER_RECORD * len(self._case.records) + _SPARE_STEPS
        steps = self._take(iterator, limit)
        if len(steps) == limit:
            raise CannotJudge(
                f"a rank's stream has not ended after {limit:,} steps. Give it one epoch."
            )
        return steps

    def _take(self, iterator: Any, count: int) -> list[Step]:
        steps = []
        with calling("next()"), contextlib.suppress(StopIteration):
            for _ in range(count):
                steps.append(self._ids(next(iterator)))
                activity.tick()
        return steps

    def _ids(self, element: Any) -> Step:
        if type(element) is int and not self._id_field:
            return [element]
        # A subclass of list, such as torch's DataChunk, may hold its items twice.
        frozen = self._freeze(list(element) if isinstance(element, list) else element)
        # torch collates tuples into a list, whose positions are fields too.
        is_collated = isinstance(frozen, Node) and all(isinstance(v, Array) for v in frozen.values)
        if isinstance(frozen, Node) and frozen.type == "list" and is_collated:
            frozen = frozen._replace(type="tuple")
        found = list(integers_by_field(frozen))
        if self._id_field:
            own = [(path, number) for path, number in found if _is_under(path, self._id_field)]
            if found and not own:
                paths = dict.fromkeys(path for path, _ in found if path)
                raise CannotJudge(
                    f"option id_field: {unknown('integer field', self._id_field, paths)}"
                )
            found = own
        if not found and not _is_empty_batch(frozen):
            raise CannotJudge(
                f"no record id can be found in the element {shortened(show(frozen), 80)}. Yield "
                "each record as an integer, and name its field with --set id_field=PATH."
            )
        for path, number in found:
            self._fields.setdefault(path, set()).add(number)
        return [number for _, number in found]


def _state_of(driver: protocols.Driver) -> Any:
    """A wrapper, such as accelerate's, has the method even when what it wraps does not."""
    try:
        return driver.save()
    except Violation as violation:
        cause = violation.__cause__
        absent = isinstance(cause, AttributeError) and driver.save_name in str(cause)
        if absent or isinstance(cause, NotImplementedError):
            raise SetAside(_NOT_RESUMABLE) from violation
        raise


def _is_under(path: str, field: str) -> bool:
    """A path may begin with the element's position in a batch that is a tuple."""
    position, _, rest = path.partition(".")
    in_batch = position.isdigit() and not field[:1].isdigit()
    return f"{rest if in_batch else path}.".startswith(f"{field}.")


def _is_empty_batch(element: Frozen) -> bool:
    if isinstance(element, Array):
        return 0 in element.shape
    return isinstance(element, Node) and all(map(_is_empty_batch, element.values))


@contextlib.contextmanager
def _opened(driver: protocols.Driver, epoch: int) -> Iterator[Any]:
    iterator = None
    try:
        iterator = driver.open(epoch)
        yield iterator
    finally:
        with calling("shutting the pipeline down", judged=False):
            driver.close(iterator)


@functools.lru_cache(maxsize=1)
def _factory_at(address: str) -> Factory:
    return Factory(load(address), GIVEN)


def read_in_rank(address: str, restart: bool, *arguments: Any) -> Reading:
    """What the process of a rank is asked to do."""
    rank = Rank(_factory_at(address), *arguments)
    return rank.read_with_restart() if restart else rank.read()
