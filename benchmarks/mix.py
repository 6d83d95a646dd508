"""The time that all laws of `mix` take on mixers that are written in plain Python."""

import resource

from benchmarks.speed import FEEDCHECK, timed

_MIXERS = {
    "the reference mixer, with ranks": "feedcheck.reference.mix:mixture",
    "batches of 16 from one source": "feedcheck.fixtures.correct.mix:batches_from_one_source",
}
_GOAL_SECONDS, _REPEATS = 5, 3


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def all_laws() -> None:
    print(f"| mixer | time | CPU time | of a goal of {_GOAL_SECONDS} s |\n|---|---|---|---|")
    for name, mixer in _MIXERS.items():
        before = _children_cpu_seconds()
        command = (*FEEDCHECK, "certify", "mix", mixer, "--set", "independent=true")
        seconds = timed(*command, repeats=_REPEATS).seconds
        cpu = (_children_cpu_seconds() - before) / _REPEATS
        print(f"| {name} | {seconds:.1f} s | {cpu:.1f} s | {seconds / _GOAL_SECONDS:.1f} times |")
