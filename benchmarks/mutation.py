"""Mutation testing. Fails if a mutant survives that mutation.toml does not explain."""

import argparse
import contextlib
import hashlib
import importlib
import json
import signal
import sys
import tempfile
import time
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import pytest

from benchmarks import mutation_checks
from benchmarks.mutants import Mutant, mutants_of
from benchmarks.mutation_checks import Check
from feedcheck.toolkit import arrays, frozen_elements

_REFERENCES = ("resume", "count", "partition", "detect", "deshard", "exhaust", "deliver")
_COMMON = ("frozen_elements", "arrays", "value_diff", "checkers", "record_ids")
# A mutant that takes longer than this counts as hung. The limit leaves time for compiling.
_PATIENCE_SECONDS = 15
PARTS = {
    "laws": (mutation_checks.laws, [f"reference.{name}" for name in _REFERENCES]),
    "tests": (
        mutation_checks.tests,
        [*(f"toolkit.{name}" for name in _COMMON), "runner.status", "core.known_failures"],
    ),
}
NOTES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


class Baseline(NamedTuple):
    """The CPU time that a check takes on the original code, and the functions that it calls."""

    check: Check
    seconds: float
    called: set[CodeType]


class Overrun(KeyboardInterrupt):
    """Stops a mutant that runs too long. It is an interrupt, so that no handler swallows it."""


def run(check: Check) -> None:
    # What one mutant left in a cache must not reach the next.
    for each in (*vars(arrays).values(), *vars(frozen_elements).values()):
        if hasattr(each, "cache_clear"):
            each.cache_clear()
    check.run()


def baseline(check: Check) -> Baseline:
    called: set[CodeType] = set()
    start = time.process_time()
    sys.settrace(lambda frame, *_: called.add(frame.f_code))
    try:
        run(check)
    finally:
        sys.settrace(None)
    return Baseline(check, time.process_time() - start, called)


@contextlib.contextmanager
def limited(seconds: float) -> Iterator[None]:
    """Limit the block's CPU time. Wall time would stop mutants merely on a busy machine."""

    def interrupt(*_: Any) -> None:
        raise Overrun

    signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def killer(mutant: Mutant, baselines: Sequence[Baseline]) -> str:
    """Return the name of the first check that fails on the mutant, or an empty string."""
    for check, seconds, _ in [
        each for each in baselines if mutant.function.__code__ in each.called
    ]:
        with mutant.applied():
            try:
                with limited(_PATIENCE_SECONDS + 4 * seconds):
                    run(check)
            except (Exception, Overrun, pytest.fail.Exception):
                return check.name
    return ""


def survivors(
    mutants: Sequence[Mutant], baselines: Sequence[Baseline], kills: dict[str, str]
) -> list[Mutant]:
    """Find the mutants that no check notices, and add the others to `kills`.

    A mutant that is already in `kills` is not run again.
    """
    alive, new = [], {}
    for mutant in mutants:
        key = f"{mutant.name} {hashlib.sha256(mutant.source.encode()).hexdigest()[:16]}"
        if key in kills:
            continue
        if name := killer(mutant, baselines):
            new[key] = name
        else:
            alive.append(mutant)
    # If a mutant had left damage behind, the later mutants would seem to be caught.
    for each in baselines:
        if each.check.name in new.values():
            run(each.check)
    kills.update(new)
    return alive


def tally(module: ModuleType, baselines: Sequence[Baseline], kills: dict[str, str]) -> Counter[str]:
    """Print the module's score, each unexplained survivor, and each unused explanation."""
    mutants = [each for each in mutants_of(module) if each.name not in NOTES["left_out"]]
    alive = [(each.name, each.line) for each in survivors(mutants, baselines, kills)]
    explained = {
        (name, line)
        for reason in NOTES["reason"]
        for name, lines in reason["survivors"].items()
        for line in lines
        if name.startswith(module.__name__.rpartition(".")[2] + ":")
    }
    unexplained = [each for each in alive if each not in explained]
    counts = Counter(mutants=len(mutants), survived=len(alive), unexplained=len(unexplained))
    print(f"  {module.__name__}: {score(counts)}")
    for name, line in unexplained:
        print(f"    survived  {name}  {line}")
    for name, line in sorted(explained.difference(alive)):
        print(f"    explained, but no survivor  {name}  {line}")
    sys.stdout.flush()
    return counts


def score(counts: Counter[str]) -> str:
    killed = counts["mutants"] - counts["survived"]
    return (
        f"killed {killed} of {counts['mutants']} ({killed / counts['mutants']:.1%}), "
        f"{counts['unexplained']} unexplained"
    )


def main() -> int:
    short = {name: name.rpartition(".")[2] for _, names in PARTS.values() for name in names}
    parser = argparse.ArgumentParser("python -m benchmarks.mutation", description=__doc__)
    parser.add_argument("only", nargs="*", help=f"any of: {', '.join([*PARTS, *short.values()])}")
    parser.add_argument("--kills", type=Path, help="keep kills in this file, and skip those in it")
    asked = parser.parse_args()
    if unknown := set(asked.only) - {*PARTS, *short.values()}:
        parser.error(f"there is no part or module {unknown.pop()!r}")
    file = asked.kills and asked.kills.resolve()
    kills = json.loads(file.read_text()) if file and file.exists() else {}
    measured: dict[str, Baseline] = {}
    unexplained = 0
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for part, (checks_for, names) in PARTS.items():
            counts: Counter[str] = Counter()
            for name in names:
                if asked.only and not {part, short[name]} & set(asked.only):
                    continue
                module = importlib.import_module(f"feedcheck.{name}")
                checks = list(checks_for(module))
                measured |= {c.name: baseline(c) for c in checks if c.name not in measured}
                quickest_first = sorted((measured[c.name] for c in checks), key=lambda b: b.seconds)
                counts += tally(module, quickest_first, kills)
                if file:
                    file.write_text(json.dumps(kills, indent=0))
            if counts:
                print(f"{part}: {score(counts)}")
            unexplained += counts["unexplained"]
    return int(unexplained > 0)


if __name__ == "__main__":
    sys.exit(main())
