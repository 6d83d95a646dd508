"""The report as JSON, and its schema."""

import json
import re
from typing import Any

import msgspec

from feedcheck.runner.results import Report


def render(report: Report) -> str:
    data = json.dumps(msgspec.to_builtins(report), ensure_ascii=False, indent=2)
    # Strict parsers refuse a lone surrogate even when it is escaped, so it is spelt out.
    return re.sub("[\ud800-\udfff]", lambda found: _spelt(found[0]), data) + "\n"


def _spelt(surrogate: str) -> str:
    return f"\\\\u{ord(surrogate):04x}"


def schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **msgspec.json.schema(Report),
    }
