"""Reads the `[tool.feedcheck]` table of pyproject.toml."""

import shlex
import tomllib
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from feedcheck.core import CannotJudge
from feedcheck.core.known_failures import Known
from feedcheck.runner.files import converted, read_text


class ConfiguredSubject(Struct, forbid_unknown_fields=True):
    contract: str
    subject: str | None = None
    # A training script is given as a command, in place of `subject`.
    command: list[str] | str | None = None
    laws: list[str] = []
    options: dict[str, Any] = {}
    known: list[Known] = []

    def words(self) -> list[str]:
        if not isinstance(self.command, str):
            return self.command or []
        try:
            return shlex.split(self.command)
        except ValueError as error:
            raise CannotJudge(f"the command cannot be split into words: {error}.") from None


class Config(Struct, forbid_unknown_fields=True):
    subjects: list[ConfiguredSubject] = []
    profile: str = "default"
    seed: int | Literal["random"] = 0
    jobs: int | None = None
    timeout: float = 60.0
    budget: float | None = None
    strict: bool = False
    tier: str = "all"


def read_config(root: Path) -> Config:
    path = root / "pyproject.toml"
    if not path.exists():
        return Config()
    try:
        tools = tomllib.loads(read_text(path)).get("tool", {})
    except tomllib.TOMLDecodeError as error:
        raise CannotJudge(f"{path} is not complete, valid TOML: {error}.") from None
    except RecursionError:
        raise CannotJudge(f"{path} is nested too deeply to read.") from None
    section = tools.get("feedcheck", {}) if isinstance(tools, dict) else {}
    return converted(section, Config, f"[tool.feedcheck] of {path}")
