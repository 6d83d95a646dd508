"""Makes mutmut's mutations of a module, and applies each to a function in memory.

mutmut's own runner passes over decorated functions, `Report.exit_code` among them, and forks,
which is not safe once JAX or TensorFlow runs threads. No file is changed here.
"""

import contextlib
import difflib
import inspect
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import libcst as cst
from mutmut.mutation.mutators import mutation_operators

# `string.wrap` changes each string already.
_OPERATORS = [
    each for each in mutation_operators if each[1] not in ("string.lower", "string.upper")
]
_render = cst.Module([]).code_for_node


class Mutant(NamedTuple):
    # The name looks like "count:CountingPipe.fast_forward".
    name: str
    # This is the changed line, as it reads after the change.
    line: str
    function: Any
    source: str

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        defined: dict[str, Any] = {}
        exec(self.source, self.function.__globals__, defined)
        parts = ("__code__", "__defaults__", "__kwdefaults__")
        original = {part: getattr(self.function, part) for part in parts}
        try:
            for part in parts:
                setattr(self.function, part, getattr(defined[self.function.__name__], part))
            yield
        finally:
            for part, value in original.items():
                setattr(self.function, part, value)


def mutants_of(module: ModuleType) -> Iterator[Mutant]:
    for function, definition in _functions(module, cst.parse_module(inspect.getsource(module))):
        name = f"{module.__name__.rpartition('.')[2]}:{function.__qualname__}"
        original = _render(definition)
        for node, changed in _changes(definition):
            source = _render(definition.deep_replace(node, changed))
            yield Mutant(name, _changed_line(original, source), function, source)


def _functions(owner: Any, block: Any) -> Iterator[tuple[FunctionType, Any]]:
    for node in block.body:
        if isinstance(node, cst.ClassDef):
            yield from _functions(vars(owner)[node.name.value], node.body)
        elif isinstance(node, cst.FunctionDef):
            found = vars(owner)[node.name.value]
            function = inspect.unwrap(getattr(found, "fget", found))  # A property has `fget`.
            yield function, node.with_changes(decorators=[])


def _changes(node: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(node, cst.Annotation):
        return
    # mutmut leaves these two calls alone too, since changing their arguments could only raise.
    if not (isinstance(node, cst.Call) and _render(node.func) in ("len", "isinstance")):
        for kind, _, operator in _OPERATORS:
            if isinstance(node, kind):
                yield from ((node, changed) for changed in operator(node))
    for child in node.children:
        yield from _changes(child)


def _changed_line(original: str, mutated: str) -> str:
    old, new = ([line.strip() for line in each.splitlines()] for each in (original, mutated))
    edits = [op for op in difflib.SequenceMatcher(None, old, new).get_opcodes() if op[0] != "equal"]
    added = " ".join(line for *_, start, end in edits for line in new[start:end]).strip()
    removed = " ".join(line for _, start, end, *_ in edits for line in old[start:end])
    return added or f"without {removed}"
