"""Looks up APIs in the module under test, and holds the checks that all its laws share."""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any, TypeVar

from hypothesis import strategies as st

from feedcheck.core import CannotJudge, Cases, Host, Subject, Violation, calling
from feedcheck.core.phrases import shortened

C = TypeVar("C")


def hosts(_: Any) -> list[Host]:
    return [Host("", {"KERAS_BACKEND": "tensorflow"})]


def cases(strategy: st.SearchStrategy[C], *boundary: C) -> "Cases[Library, C]":
    return Cases(lambda _: strategy, lambda _: boundary)


def only(*all_cases: C) -> "Cases[Library, C]":
    return cases(st.sampled_from(all_cases), *all_cases)


class Library(Subject[Any]):
    control = "the API was hidden from the module"

    def prepare(self) -> None:
        for name in ("constant", "function"):
            if not hasattr(self.target, name):
                raise CannotJudge(
                    f"the subject is a {type(self.target).__name__} with no attribute {name!r}. "
                    "Name a module, or an object like one, that offers TensorFlow's API."
                )

    def api(self, path: str) -> Any:
        """Return the subject's attribute or submodule at a dotted path, or fail if it has none."""
        found = None if self.sabotaged else self.target
        with calling(f"looking up tf.{path}"):
            for name in path.split("."):
                module = f"{getattr(found, '__name__', '')}.{name}"
                if hasattr(found, name):
                    found = getattr(found, name)
                elif hasattr(found, "__path__") and importlib.util.find_spec(module):
                    found = importlib.import_module(module)
                else:
                    raise Violation("missing", f"there is no tf.{path}")
        return found


def require_equal(what: str, expected: Any, got: Any) -> None:
    if expected != got:
        pairs = (("expected", expected), ("got     ", got))
        details = [f"{label}  {shortened(repr(value), 300)}" for label, value in pairs]
        raise Violation("changed", f"{what} is wrong", details)


def require_refusal(call: str, error: type[Exception], attempt: Callable[[], Any]) -> None:
    """Fail unless `attempt` raises `error`. Any other exception is also a failure."""
    with calling(f"{call}, which should raise {error.__name__}"):
        try:
            attempt()
        except error:
            return
    raise Violation("accepted", f"no {error.__name__} from {call}")


def plain(tensor: Any) -> tuple[str, list[int], Any]:
    """Return a dense tensor's dtype, shape and values."""
    if not all(hasattr(tensor, name) for name in ("dtype", "shape", "numpy")):
        raise CannotJudge(f"the subject returned a {type(tensor).__name__}, not a tensor.")
    values = tensor.numpy()
    return tensor.dtype.name, list(tensor.shape), getattr(values, "tolist", lambda: values)()
