"""Counts faults caught and false alarms, for feedcheck and for two simpler checks."""

import copy
import functools
import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec

import feedcheck
from feedcheck.core.addresses import load
from feedcheck.fixtures import fixtures
from feedcheck.fixtures.regressions import catalogue
from feedcheck.toolkit import checkpoint_protocols
from feedcheck.toolkit.factory import Factory
from feedcheck.toolkit.frameworks import installed_version, missing

RECORDS = list(range(1, 21))
# The simpler checks do not stop by themselves on an endless stream.
LIMIT = 100


class Loader(NamedTuple):
    name: str
    make: Any
    options: dict[str, Any]
    # These are the laws that the loader is known to break. A correct loader has none.
    laws: Sequence[str]

    def build(self) -> Any:
        factory = Factory(self.make, ["records"])
        return factory.build({"records": list(RECORDS)}, factory.combinations[0])


def groups() -> dict[str, list[Loader]]:
    """Return the mutants, the catalogued bugs of the installed releases, and correct loaders."""
    live = [
        Loader(
            entry.id,
            functools.partial(load(entry.subject), **entry.case_data["params"]),
            entry.options,
            [entry.law],
        )
        for entry in catalogue().values()
        if entry.contract == "resume" and entry.kind != "hung" and entry.is_bug
        if not missing(entry.needs) and entry.affects(installed_version(entry.package) or "0")
    ]
    mutants, correct = (
        [
            Loader(each.name, load(each.subject), dict(each.options), each.caught_by)
            for each in fixtures(group, "resume")
        ]
        for group in ("mutants", "correct")
    )
    return {"mutants caught": mutants, "live bugs caught": live, "false alarms": correct}


class Driver:
    """Saves and loads one loader through its own methods, without feedcheck's laws."""

    def __init__(self, loader: Loader) -> None:
        self._holder = built = loader.build()
        if not (protocol := checkpoint_protocols.own_protocol(built)):
            self._holder = iter(built)
            protocol = checkpoint_protocols.iterators_protocol(built, self._holder)
        self._protocol = protocol

    def open(self) -> Any:
        if self._protocol.on != "loader":
            return self._holder
        getattr(self._holder, "set_epoch", int)(0)
        return iter(self._holder)

    def save(self) -> Any:
        if self._protocol.on == "tf.data":
            return checkpoint_protocols.write_checkpoint(self._holder)
        return getattr(self._holder, self._protocol.save)()

    def load(self, state: Any) -> None:
        if self._protocol.on == "tf.data":
            checkpoint_protocols.read_checkpoint(self._holder, state)
        else:
            getattr(self._holder, self._protocol.load)(state)


def saved_once(loader: Loader) -> None:
    """The usual test: take a few, save, restore into a fresh pipeline, compare the rest."""
    import numpy as np

    saved, fresh = (Driver(loader) for _ in range(2))
    iterator = saved.open()
    list(itertools.islice(iterator, 3))
    fresh.load(copy.deepcopy(saved.save()))
    rests = [
        [repr(each) for each in itertools.islice(it, LIMIT)] for it in (iterator, fresh.open())
    ]
    np.testing.assert_equal(*rests)


class _AsGrainIterator:
    """Gives any loader the `get_state` and `set_state` that Grain's checker calls."""

    def __init__(self, loader: Loader) -> None:
        self._driver = Driver(loader)
        self._iterator = self._driver.open()
        self._count = 0

    def __iter__(self) -> "_AsGrainIterator":
        return self

    def __next__(self) -> Any:
        self._count += 1
        if self._count > LIMIT:
            raise StopIteration
        return next(self._iterator)

    def get_state(self) -> Any:
        return self._count, self._driver.save()

    def set_state(self, state: Any) -> None:
        self._count = state[0]
        self._driver.load(state[1])
        self._iterator = self._driver.open()


def grains_checker(loader: Loader) -> None:
    import grain

    dataset = type("Dataset", (), {"__iter__": lambda _: _AsGrainIterator(loader)})
    grain.experimental.assert_equal_output_after_checkpoint(dataset())


def _raises(check: Callable[[Loader], None], loader: Loader) -> bool:
    try:
        check(loader)
    except Exception:
        return True
    return False


def _fails(profile: str, loader: Loader) -> bool:
    """Whether any law fails. The likeliest laws run first, and the first failure ends the run."""
    from feedcheck.suites.resume import contract

    asked: dict[str, Any] = {"options": loader.options, "profile": profile, "keep_cases": False}
    options = msgspec.convert(loader.options, contract.options)
    laws = dict.fromkeys([*loader.laws, *(law.id for law in contract.laws if not law.off(options))])
    reports = (feedcheck.certify("resume", loader.make, laws=[law], **asked) for law in laws)
    return any(report.exit_code == 1 for report in reports)


def compare() -> None:
    profiles = os.environ.get("PROFILES", "quick default thorough").split()
    checks: dict[str, Callable[[Loader], bool]] = {
        "save once, restore once": functools.partial(_raises, saved_once),
        "Grain's checker": functools.partial(_raises, grains_checker),
        **{f"feedcheck, {each}": functools.partial(_fails, each) for each in profiles},
    }
    loaders = groups()
    print(f"| check | {' | '.join(loaders)} |\n|---|---|---|---|")
    mistakes = []
    for name, check in checks.items():
        verdicts = [[(each, check(each)) for each in group] for group in loaders.values()]
        counts = [f"{sum(rejected for _, rejected in group)} of {len(group)}" for group in verdicts]
        print(f"| {name} | {' | '.join(counts)} |", flush=True)
        everything = itertools.chain(*verdicts)
        wrong = [each.name for each, rejected in everything if rejected != bool(each.laws)]
        if wrong and name.startswith("feedcheck"):
            mistakes.append(f"{name} is wrong about {', '.join(wrong)}")
    print("", *mistakes, sep="\n")
