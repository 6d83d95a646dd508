"""A property-based conformance suite for the code that feeds ML training jobs."""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feedcheck.api import certify
    from feedcheck.core import CannotJudge
    from feedcheck.core.data_folders import data_folder
    from feedcheck.runner.results import Report, Result
    from feedcheck.testing import LawCheck, parametrize_with_laws

__all__ = [
    "CannotJudge",
    "LawCheck",
    "Report",
    "Result",
    "certify",
    "data_folder",
    "log",
    "log_tokens",
    "parametrize_with_laws",
]

_HOMES = {
    "CannotJudge": "feedcheck.core",
    "LawCheck": "feedcheck.testing",
    "Report": "feedcheck.runner.results",
    "Result": "feedcheck.runner.results",
    "certify": "feedcheck.api",
    "data_folder": "feedcheck.core.data_folders",
    "parametrize_with_laws": "feedcheck.testing",
}


def log(ids: Any, step: Any, *, epoch: Any = None, state: Any = None, source: Any = None) -> None:
    """Log which records a training step learns from. Call this before `optimizer.step()`.

    `ids` is a list, an array or a tensor. `step` is a counter that the checkpoint restores, and
    that the micro-batches of one update share. `state` is anything else that a restart must
    reproduce, such as the loss. `source` names the dataset of the batch, or of each record.

    The call does nothing unless feedcheck started the job or `FEEDCHECK_LOG` names a folder. It
    raises no exception of its own, and hides none that the job raises.
    """
    _write(False, ids, step, epoch, state, source)


def log_tokens(
    rows: Any, step: Any, *, epoch: Any = None, state: Any = None, source: Any = None
) -> None:
    """Like `log`, for data that has no ids. `rows` is a batch of token rows, packed or not.

    The log gets hashes of the rows, never their tokens.
    """
    _write(True, rows, step, epoch, state, source)


def _write(*arguments: Any) -> None:
    # Under `certify`, the writer has been imported already and the variable may not be set.
    if os.environ.get("FEEDCHECK_LOG") or "feedcheck.training_log.writer" in sys.modules:
        from feedcheck.training_log.writer import write

        write(*arguments)


def __getattr__(name: str) -> Any:
    """Import the public names on first use, so that `import feedcheck` stays quick."""
    if name not in _HOMES:
        raise AttributeError(f"module 'feedcheck' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
