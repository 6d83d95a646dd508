"""A property-based conformance suite for the code that feeds ML training jobs."""

import importlib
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


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` and the references need none of the engine."""
    if name not in _HOMES:
        raise AttributeError(f"module 'feedcheck' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
