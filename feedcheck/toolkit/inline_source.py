"""Turns a piece of code into a program, by adding its imports, its subject and its helpers."""

import ast
import dataclasses
import enum
import functools
import importlib
import inspect
import math
import os
import re
import sys
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from feedcheck.core import CannotJudge, Subject, data_folders
from feedcheck.core.addresses import Address, import_location
from feedcheck.toolkit.grammar import GeneratedFactory
from feedcheck.toolkit.tidy_source import import_block, tidied

UNWRITABLE = "_has_no_code"
# A script's code may use these modules without importing them.
_MODULES = re.compile(
    r"(?<![\w.'\"])(cmath|collections\.abc|collections|concurrent\.futures|contextlib|copy|dataclasses"
    r"|datetime|enum|fcntl|hashlib|importlib|itertools|json|multiprocessing|numpy|os|pandas|pathlib"
    r"|pickle|pprint|pyarrow|random|scipy\.sparse|sys|tempfile|tensorflow|torch"
    r"|types)\.\w"
)

_STAND_IN = """import importlib.util

if not importlib.util.find_spec("feedcheck"):  # The subject's module imports data_folder.
    sys.modules["feedcheck"] = types.SimpleNamespace(data_folder=written_once)"""

# Bundled subjects pass only named functions and plain data, so a short `data_folder` is enough.
_DATA_FOLDER = """TEMPORARY = tempfile.TemporaryDirectory()


def data_folder(write, *arguments):
    folder = pathlib.Path(TEMPORARY.name, f"data{hash(repr([write, arguments]))}")
    if not folder.exists():
        folder.mkdir()
        write(folder, *arguments)
    return folder"""
_SHARED_DATA_FOLDER = """TEMPORARY = tempfile.TemporaryDirectory()
ROOT = os.environ.setdefault("SCRIPT_DATA", TEMPORARY.name)  # All processes use one folder.


def data_folder(write, *arguments):
    folder = pathlib.Path(ROOT, hashlib.sha256(pickle.dumps([write, arguments])).hexdigest())
    with open(f"{folder}.lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        if not folder.exists():
            folder.mkdir()
            write(folder, *arguments)
    return folder"""


class Code(str):
    """An argument that is written into a program as it is."""

    def __repr__(self) -> str:
        return str(self)


def program(
    subject: Subject[Any],
    body: str,
    *,
    uses: str | Sequence[str] = (),
    params: Mapping[str, Any] | None = None,
    setup: str = "",
) -> str:
    """Return a program that runs `body`, and needs no feedcheck.

    The program defines `subject`, and copies what `body` needs from the modules named in `uses`.
    A generated factory is written out as the one pipeline that `params` describes. The code in
    `setup` runs straight after the imports.
    """
    body = textwrap.dedent(body).strip()
    if unwritable := re.search(rf"{UNWRITABLE}\('(\w+)", body):
        raise CannotJudge(f"an argument is a {unwritable[1]}, which cannot be written as code.")
    modules = [uses] if isinstance(uses, str) else uses
    parts = [*setup.split("\n\n"), *(part for each in modules for part in definitions(each, body))]
    parts += _subject(subject, params or {})
    if _DATA_FOLDER in parts:
        chosen = _SHARED_DATA_FOLDER if "in_new_process(" in body else _DATA_FOLDER
        parts = [chosen if part == _DATA_FOLDER else part for part in parts] + _imports_for(chosen)
    parts += [*_imports_for(body), body]
    imports = import_block(filter(_is_import, parts))
    blocks = [imports, *dict.fromkeys(part for part in parts if not _is_import(part))]
    statement = textwrap.fill(subject.trial.statement, 96)
    title = f'"""{statement}\n\nThis script exits with 1 as long as that is not true.\n"""'
    return title + "\n\n" + "\n\n\n".join(filter(None, blocks)) + "\n"


def _imports_for(code: str) -> list[str]:
    return [f"import {module}" for module in _MODULES.findall(code)]


def _is_import(part: str) -> bool:
    return "\n" not in part and part.startswith(("import ", "from "))


def _subject(subject: Subject[Any], params: Mapping[str, Any]) -> list[str]:
    """Return the code that defines `subject`. A bundled subject is copied, a user's imported."""
    target = subject.target
    if isinstance(target, GeneratedFactory):
        code = textwrap.indent(_returning_ds(target.code(params)), "    ")
        function = f"def subject({', '.join(target.given)}):\n{code}"
        return [*definitions(target.grammar.namespace["__name__"], function), function]
    place, name = address = Address.parse(subject.trial.address or "")
    if place.startswith("feedcheck."):
        return [*definitions(place, name), f"subject = {name}"]
    stand_in = []
    if _asks_for_data_folder(target):
        copied = definitions(data_folders.__name__, "written_once")
        stand_in = [*_imports_for(_STAND_IN), *copied, _STAND_IN]
    if not address.is_file:
        *imports, line = _import(place, name)
        return [*imports, *stand_in[:-1], "\n".join([*stand_in[-1:], line])]
    folder, module = import_location(Path(place))
    folders = dict.fromkeys(os.path.relpath(each) for each in (folder, Path(place).parent))
    search = f"sys.path[:0] = {list(folders)!r}  # Run this script where feedcheck was run."
    *imports, line = _import(module, name)
    return ["import sys", *imports, *stand_in, f"{search}\n{line}"]


def _returning_ds(code: str) -> str:
    """End a generated pipeline's code with a return, in place of its last assignment if it can."""
    lines, statements = code.splitlines(), ast.parse(code).body
    if statements and lines[last := statements[-1].lineno - 1].startswith("ds = "):
        lines[last] = lines[last].replace("ds = ", "return ", 1)
        return "\n".join(lines)
    return f"{code}\nreturn ds"


def _asks_for_data_folder(target: Any) -> bool:
    """Say whether the subject's module, or an imported module beside it, uses `data_folder`."""
    own = getattr(inspect.getmodule(getattr(target, "func", target)), "__file__", None)
    files = {getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()]}
    near = [Path(f) for f in files if own and f and Path(f).is_relative_to(Path(own).parent)]
    sources = (file.read_bytes() for file in near if file.suffix == ".py" and file.is_file())
    return any(b"feedcheck" in source and b"data_folder" in source for source in sources)


def _import(module: str, name: str) -> list[str]:
    if name.isidentifier() and all(part.isidentifier() for part in module.split(".")):
        return [f"from {module} import {name} as subject"]
    return ["import importlib", f"subject = importlib.import_module({module!r}).{name}".rstrip(".")]


def definitions(module: str, code: str) -> list[str]:
    """Return the top-level statements of one of our modules that `code` needs, with imports."""
    source = _source_of(module)
    lines = source.splitlines()
    tree = ast.parse(source)
    wanted = _names_used(ast.parse(code))
    found: list[ast.stmt] = []
    while needed := [s for s in tree.body if _names_defined(s) & wanted and s not in found]:
        found += needed
        wanted = wanted.union(*map(_names_used, needed))
    written = _imports(tree, wanted)
    for statement in sorted(found, key=lambda each: each.lineno):
        first = min(
            [statement.lineno, *(d.lineno for d in getattr(statement, "decorator_list", []))]
        )
        written.append("\n".join(lines[first - 1 : statement.end_lineno]))
    return written


@functools.cache
def _source_of(module: str) -> str:
    source = inspect.getsource(sys.modules.get(module) or importlib.import_module(module))
    return tidied(source, drop_refusals=module.startswith("feedcheck.fixtures.adapters."))


def _imports(tree: ast.Module, wanted: set[str]) -> list[str]:
    written = []
    for statement in tree.body:
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            continue
        origin = getattr(statement, "module", None) or ""
        for alias in statement.names:
            if (alias.asname or alias.name.partition(".")[0]) not in wanted:
                continue
            if not origin.startswith("feedcheck"):
                line = ast.unparse(alias)
                written.append(f"from {origin} import {line}" if origin else f"import {line}")
            elif (origin, alias.name) == ("feedcheck", "data_folder"):
                written.append(_DATA_FOLDER)
            elif re.match(r"feedcheck\.(core|runner)", origin):
                raise CannotJudge(
                    f"{alias.name} is part of feedcheck, so it cannot be written out."
                )
            else:
                written += definitions(origin, alias.name)
    return written


def _names_used(tree: ast.AST) -> set[str]:
    """Return the names that the code reads and does not define itself."""
    nodes = list(ast.walk(tree))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.id for node in names if not isinstance(node.ctx, ast.Load)}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    if isinstance(tree, ast.Module):
        bound = bound.union(*map(_names_defined, tree.body))
    return {node.id for node in names} - bound


def _names_defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    parts = (part for target in targets for part in getattr(target, "elts", [target]))
    return {part.id for part in parts if isinstance(part, ast.Name)}


def literal(value: Any) -> str:
    """Write an argument of the subject as Python code."""
    kind = type(value)
    is_long = kind is list and len(value) > 12 and type(value[0]) is int
    if is_long and value == list(range(value[0], value[0] + len(value))):
        return f"list(range({value[0]}, {value[0] + len(value)}))"
    if kind in (list, tuple, set, frozenset):
        items = [Code(literal(each)) for each in value]
        return repr(kind(items)) if kind in (list, tuple) else f"{kind.__name__}({items})"
    if kind is dict:
        return repr({Code(literal(key)): Code(literal(each)) for key, each in value.items()})
    if kind is float and not math.isfinite(value):
        return f"float({str(value)!r})"
    if kind in (Code, int, float, complex, bool, str, bytes, type(None)):
        return repr(value)
    if "<locals>" not in kind.__qualname__:
        cls = f"importlib.import_module({kind.__module__!r}).{kind.__qualname__}"
        if isinstance(value, enum.Enum):
            return f"{cls}[{value.name!r}]"
        if names := _field_names(value):
            return f"{cls}({', '.join(f'{n}={literal(getattr(value, n))}' for n in names)})"
    return f"{UNWRITABLE}({kind.__name__!r})"


def _field_names(value: Any) -> Sequence[str]:
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value) if field.init]
    return getattr(
        value, "__struct_fields__" if isinstance(value, msgspec.Struct) else "_fields", ()
    )
