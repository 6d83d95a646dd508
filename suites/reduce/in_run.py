"""Calls a subject that is a function, in one rank's process, and reports what it returned."""

import numbers
import pickle
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from feedcheck.core.addresses import load
from feedcheck.core.exceptions import exception_text, stack_of
from feedcheck.suites.common.in_job import Call, call_function
from feedcheck.watch import first_update

_DEEPEST = 16


def run(subject: Callable[[], Any], call: Call) -> None:
    listener = first_update.started[0]
    try:
        returned = call_function(subject(), call)
        result = None if returned is None else _numbers_in(returned, "", listener.precisions)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        is_own = "-packages" not in place.filename and (place.line or "").startswith("raise")
        raised = {"name": type(error).__name__, "text": exception_text(error)}
        is_refusal = isinstance(error, ValueError) and is_own
        listener.finish(raised={**raised, "stack": stack_of(error), "is_refusal": is_refusal})
    listener.finish(result=result)


def _numbers_in(value: Any, path: str, precisions: set[str]) -> dict[str, list[str]]:
    """Return the numbers in a tree, by their paths. They are text, since JSON has no NaN."""
    if hasattr(value, "dtype"):
        precisions.add(str(getattr(value.dtype, "name", value.dtype)).removeprefix("torch."))
        # TensorFlow's tensors have no `tolist`.
        value = value.tolist() if hasattr(value, "tolist") else value.numpy().tolist()
    if (flat := _flat(value)) is not None:
        return {path: flat}
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif hasattr(value, "__dataclass_fields__") and not hasattr(value, "items"):
        value = {name: getattr(value, name) for name in value.__dataclass_fields__}
    elif isinstance(value, list | tuple):
        value = dict(enumerate(value))
    found: dict[str, list[str]] = {}
    if hasattr(value, "items") and path.count("[") < _DEEPEST:
        for key, part in value.items():
            found |= _numbers_in(part, f"{path}[{key!r}]", precisions)
    return found


def _flat(value: Any) -> list[str] | None:
    """Return the numbers of a number or of nested lists of them, and None for anything else."""
    if isinstance(value, numbers.Real):
        return [repr(float(value))]
    if not isinstance(value, list):
        return None
    parts = [*map(_flat, value)]
    return None if None in parts else [each for part in parts for each in part or ()]


if __name__ == "__main__":
    sys.path[:], pickled = pickle.loads(Path(sys.argv.pop()).read_bytes())
    run(lambda: load(pickled.address), pickled)
