"""A saved exhaust case as a program of its own."""

from typing import Any

from feedcheck.core import Subject
from feedcheck.suites.common import tf_distribute
from feedcheck.suites.exhaust import draining
from feedcheck.suites.exhaust.cases import PRELUDE, Feed
from feedcheck.toolkit.script import program

# How often the subject is called after it has reported the end.
ASKED_AGAIN = 4

_DRAIN = "drain(subject, strategy, iter(distributed), {limit})"
_CHECKS = {
    "pieces": f"expected = joined({{steps}})\ngot = joined({_DRAIN})",
    "from-function": f"expected = {{steps}}\ngot = {_DRAIN}",
    "empty": f"expected = []\ngot = {_DRAIN}",
    "spare": (
        "# For each step: its rows, its replicas, and the different forms of their batches.\n"
        "expected = [(len(rows), {replicas}, 1) for rows in joined({steps})]\n"
        "steps = values(subject, iter(distributed), len(expected))\n"
        "steps = map(strategy.experimental_local_results, steps)\n"
        "got = [(len(sum(map(rows_of, s), [])), len(s), len({{*map(form_of, s)}})) for s in steps]"
    ),
    "permanent": (
        "iterator = iter(distributed)\n"
        "drain(subject, strategy, iterator, {limit})\n"
        f"expected = [False] * {ASKED_AGAIN}\n"
        "got = [bool(subject(iterator).has_value()) for _ in expected]"
    ),
    "traced": (
        f"expected = {_DRAIN}\n"
        "got = drain(in_tf_function(subject), strategy, iter(distributed), {limit})"
    ),
    "loop": (
        "expected = [pieces_of(strategy, step) for _, step in zip(range({limit}), distributed)]\n"
        f"got = {_DRAIN}"
    ),
}


def standalone_script(subject: Subject[Any], law: str, feed: Feed) -> str:
    check = _CHECKS[law.removeprefix("exhaust.")]
    lines = [
        *subject.describe(feed),
        "",
        check.format(steps=feed.steps(), limit=feed.limit, replicas=feed.replicas),
        "if got != expected:",
        '    raise SystemExit(f"expected {expected}\\ngot      {got}")',
    ]
    split = tf_distribute.split_cpu_code(tf_distribute.LOGICAL_CPUS)
    setup = f"import tensorflow as tf\n\n{split}\n{PRELUDE}"
    return program(subject, "\n".join(lines), uses=draining.__name__, setup=setup)
