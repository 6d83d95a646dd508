"""Writes a history as a standalone program: the helpers, and then each event's code in order."""

import ast
import os
import re
import textwrap
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from feedcheck.core import Subject
from feedcheck.toolkit.checkers import Equality
from feedcheck.toolkit.history import Event, History, elements_of
from feedcheck.toolkit.inline_source import program
from feedcheck.toolkit.script_helpers import helpers

_OUR_MODULES = [
    f"feedcheck.toolkit.{name}"
    for name in (
        "seeds",
        "checkpoint_protocols",
        "checkpoint_stores",
        "arrays",
        "rank_runtimes",
        "stream_windows",
    )
]


def script_of(
    subject: Subject[Any],
    history: History,
    equality: Equality,
    ignore: Sequence[str],
    *,
    id_field: str | None = None,
    uses: Sequence[str] = (),
    **needs: Any,
) -> str:
    """Return a program that repeats a history's calls and checks.

    If `id_field` is given, even as an empty string, the program keeps only each element's ids.
    The other arguments are passed on to `program`.
    """
    events = [each for each in history.events if each.code]
    functions, main = [], []
    for elsewhere, run in groupby(enumerate(events), lambda pair: pair[1].process is not None):
        indices = [index for index, _ in run]
        if not elsewhere:
            main.append(_statements(events, indices))
            continue
        waits = []
        for process, own in groupby(indices, lambda index: events[index].process or 0):
            function, call, wait = _process(events, list(own), process, history)
            functions.append(function)
            main.append(call)
            waits.append(wait)
        main += waits
    body = "\n".join(main).strip()
    if functions:
        # The main code needs its hash seed too, and only a new interpreter can be given one.
        own_seed = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "1")}
        start = f'if __name__ == "__main__":\n    in_new_process({own_seed}, main).result()'
        body = "\n\n\n".join([*functions, _function("main()", body), start])
    needed = helpers(body, history.kinds, equality, ignore, id_field, elements_of(history.events))
    body = "\n\n\n".join([*needed, body])
    return program(subject, body, uses=[*uses, *_OUR_MODULES], **needs)


def _statements(events: Sequence[Event], indices: Sequence[int]) -> str:
    """Join these events' code. A result is assigned only if later code reads its variable."""
    last_use = {word: i for i, each in enumerate(events) for word in re.findall(r"\w+", each.code)}
    lines = []
    for index in indices:
        event = events[index]
        assigned = f"{event.name} = " if last_use.get(event.name, -1) > index else ""
        if not assigned and re.fullmatch(r"\w+|\[\]", event.code):
            continue
        if event.code.startswith("seed_globals"):
            lines.append("")
        lines.append(assigned + event.code)
    return "\n".join(lines)


def _process(
    events: Sequence[Event], indices: Sequence[int], number: int, history: History
) -> tuple[str, str, str]:
    """Return the function that another process runs, and the lines that start and await it."""
    body, name = _statements(events, indices).strip(), f"process_{number}"
    inputs = sorted(_reads(events, indices) & {event.name for event in events[: indices[0]]})
    later = range(indices[-1] + 1, len(events))
    wanted: set[str] = set()
    for _, run in groupby(later, lambda index: events[index].process):
        wanted |= _reads(events, list(run))
    outputs = ", ".join(events[index].name for index in indices if events[index].name in wanted)
    arguments = ", ".join([str(history.processes[number]), name, *inputs])
    wait = f"job_{number}.result()"
    if outputs:
        body, wait = f"{body}\nreturn {outputs}", f"{outputs} = {wait}"
    function = _function(f"{name}({', '.join(inputs)})", body)
    return function, f"job_{number} = in_new_process({arguments})", wait


def _reads(events: Sequence[Event], indices: Sequence[int]) -> set[str]:
    """Return the variables that these events read and do not set."""
    tree = ast.parse(_statements(events, indices))
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    assigned = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    return {node.id for node in names} - assigned


def _function(head: str, body: str) -> str:
    return f"def {head}:\n{textwrap.indent(body, '    ')}"
