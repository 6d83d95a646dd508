"""The report as JSON, and its schema."""

import json
import re
from typing import Any

import msgspec

from feedcheck.runner.results import Report


def render(report: Report) -> str:
    data = json.dumps(msgspec.to_builtins(report), ensure_ascii=False, indent=2)
    # Strict parsers reject a lone surrogate even as a JSON escape, so it is written as plain text.
    return re.sub("[\ud800-\udfff]", lambda found: _as_text(found[0]), data) + "\n"


def _as_text(surrogate: str) -> str:
    return f"\\\\u{ord(surrogate):04x}"


def schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **msgspec.json.schema(Report),
    }
