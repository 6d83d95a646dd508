"""Shortens the source code that is copied into a standalone script."""

import ast
import itertools
from collections.abc import Callable, Iterable, Iterator

# An edit replaces the bytes from a start to an end.
_Edit = tuple[int, int, bytes]
# This function gives the offset in bytes of a line and column.
_Offset = Callable[[int | None, int | None], int]


def tidied(source: str, *, drop_refusals: bool = False) -> str:
    """Remove the type annotations of functions, and keep the comments and the layout.

    With `drop_refusals`, also remove each `if ...: raise ValueError` at the top level of a
    function. An adapter refuses cases that way, and a script's one case was not refused.
    """
    data = source.encode()
    starts = [0, *itertools.accumulate(map(len, data.splitlines(keepends=True)))]

    def offset(line: int | None, column: int | None) -> int:
        assert line is not None and column is not None
        return starts[line - 1] + column

    edits: list[_Edit] = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            edits += _annotations(node, data, offset)
            if drop_refusals and not all(map(_is_refusal, node.body)):
                refusals = filter(_is_refusal, node.body)
                edits += [(starts[s.lineno - 1], starts[s.end_lineno or 0], b"") for s in refusals]
    for start, end, text in sorted(edits, reverse=True):
        data = data[:start] + text + data[end:]
    return data.decode()


def _annotations(
    function: ast.FunctionDef | ast.AsyncFunctionDef, data: bytes, offset: _Offset
) -> Iterator[_Edit]:
    for argument in ast.iter_child_nodes(function.args):
        if isinstance(argument, ast.arg) and argument.annotation:
            start = offset(argument.lineno, argument.col_offset) + len(argument.arg.encode())
            end = offset(argument.end_lineno, argument.end_col_offset)
            yield (start, end + 3, b"=") if data.startswith(b" = ", end) else (start, end, b"")
    if returns := function.returns:
        arrow = data.rindex(b" ->", 0, offset(returns.lineno, returns.col_offset))
        yield arrow, data.index(b":", offset(returns.end_lineno, returns.end_col_offset)), b""


def _is_refusal(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.If) or statement.orelse:
        return False
    return ast.unparse(statement.body[0]).startswith("raise ValueError(")


def import_block(lines: Iterable[str]) -> str:
    """Sort import statements, and join those that import from the same module."""
    plain, names = [], dict[str, list[str]]()
    for line in sorted(set(lines)):
        origin, _, name = line.partition(" import ")
        if origin.startswith("from "):
            names.setdefault(origin, []).append(name)
        else:
            plain.append(line)
    joined = [f"{origin} import {', '.join(each)}" for origin, each in names.items()]
    return "\n".join([*plain, *joined])
