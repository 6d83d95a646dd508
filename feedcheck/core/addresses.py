"""Imports a subject from its address, `path.py:name` or `module:name`, and finds its address."""

import contextlib
import hashlib
import importlib
import importlib.util
import inspect
import operator
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from feedcheck.core.calls import calling
from feedcheck.core.exceptions import CannotJudge
from feedcheck.core.phrases import unknown


class Address(NamedTuple):
    """Where an object lives: a file or a module, and a dotted name in it."""

    place: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "Address":
        place, colon, name = text.rpartition(":")
        if not colon:
            place, name = text, ""
        address = cls(place, name)
        if not place or (colon and not name) or (address.is_file and not name):
            raise CannotJudge(
                f"{text!r} does not name a subject. Write path.py:name or module:name."
            )
        return address

    @property
    def is_file(self) -> bool:
        return self.place.endswith(".py") or "/" in self.place

    def absolute(self, base: Path) -> "Address":
        if not self.is_file:
            return self
        return self._replace(place=os.path.abspath(base / os.path.expanduser(self.place)))

    def relative(self, base: Path) -> "Address":
        """Return the address relative to `base`, so that it works in any clone of the project."""
        if self.is_file and Path(self.place).is_relative_to(base):
            return self._replace(place=Path(self.place).relative_to(base).as_posix())
        return self

    def __str__(self) -> str:
        return f"{self.place}:{self.name}" if self.name else self.place


def load(text: str) -> Any:
    """Import the object at an address. An address with no name gives the module itself."""
    address = Address.parse(text)
    with calling(f"importing {address.place}", judged=False):
        if address.is_file:
            found: Any = _import_file(Path(address.place))
        else:
            found = importlib.import_module(address.place)
        for part in filter(None, address.name.split(".")):
            if not hasattr(found, part):
                public = [name for name in dir(found) if not name.startswith("_")]
                raise CannotJudge(f"in {address.place}, {unknown('name', part, public)}")
            found = getattr(found, part)
    return found


def address_of(target: object) -> Address | None:
    """Return the address of `target`, or None if it is not defined at the top of a module."""
    if isinstance(target, ModuleType):
        return Address(target.__name__, "")
    module = sys.modules.get(getattr(target, "__module__", None) or "")
    name = getattr(target, "__qualname__", "")
    file = getattr(module, "__file__", None)
    # Importing a running script again would run it again.
    if module is None or file is None or module.__name__ == "__main__":
        return None
    if getattr(module, name, None) is not target:
        return None
    installed = "site-packages" in Path(file).parts or module.__name__.startswith("feedcheck.")
    return Address(module.__name__ if installed else os.path.abspath(file), name)


def names(text: str, target: object) -> bool:
    """Return whether an address leads to `target`, looking only in modules already imported."""
    place, name = address = Address.parse(text)
    path = place.replace(".", os.sep)
    endings = (f"{os.sep}{path}.py", f"{os.sep}{path}{os.sep}__init__.py")
    real = os.path.realpath(place)
    for module_name, module in list(sys.modules.items()):
        # Plain `getattr` would make the lazy modules of some frameworks import things.
        file = str(inspect.getattr_static(module, "__file__", ""))
        if address.is_file:
            same = file.endswith(os.path.basename(place)) and os.path.realpath(file) == real
        else:
            same = module_name == place or file.endswith(endings)
        with contextlib.suppress(AttributeError):
            if same and (operator.attrgetter(name)(module) if name else module) is target:
                return True
    return False


def require_file(path: Path) -> None:
    if path.is_file() and path.suffix == ".py":
        return
    if not path.parent.is_dir():
        raise CannotJudge(f"there is no file {path}: the folder {path.parent} does not exist.")
    beside = sorted(each.name for each in path.parent.glob("*.py"))
    raise CannotJudge(f"in {path.parent}, {unknown('Python file', path.name, beside)}")


def import_location(path: Path) -> tuple[Path, str]:
    """Return the folder for `sys.path` and the module name that import this file in its package."""
    folder, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        folder, parts = folder.parent, [folder.name, *parts]
    return folder, ".".join(parts)


def _import_file(path: Path) -> ModuleType:
    """Import a file, under its real module name if possible, so that spawned workers find it."""
    require_file(path)
    folder, name = import_location(path)
    if sys.path[0] != str(folder):
        sys.path.insert(0, str(folder))
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    if _resolves_to(name, path):
        return importlib.import_module(name)
    alias = "feedcheck_subject_" + hashlib.sha256(os.fsencode(path)).hexdigest()[:8]
    if alias not in sys.modules:
        spec = importlib.util.spec_from_file_location(alias, path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[alias] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[alias]
            raise
    return sys.modules[alias]


def _resolves_to(name: str, path: Path) -> bool:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return False
    origin = spec.origin if spec and spec.has_location else None
    return origin is not None and os.path.exists(origin) and os.path.samefile(origin, path)
