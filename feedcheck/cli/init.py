"""`feedcheck init`, which writes an example subject and lists it in pyproject.toml."""

import json
import os
import tomllib
from argparse import Namespace
from importlib import resources
from pathlib import Path
from typing import Any

from feedcheck.cli.config import read_config
from feedcheck.cli.progress import say
from feedcheck.core import CannotJudge
from feedcheck.core.phrases import unknown
from feedcheck.reports.text import one_line
from feedcheck.runner.settings import project_root
from feedcheck.toolkit.frameworks import missing

FILE = "feedcheck_subjects.py"


def starters() -> dict[str, Any]:
    """Return the example for each framework. The first that is installed is the default."""
    return tomllib.loads(resources.files(__package__).joinpath("starters.toml").read_text("utf-8"))


def run(arguments: Namespace) -> int:
    known, root = starters(), project_root()
    name = arguments.framework or next(n for n, s in known.items() if not missing(s["needs"]))
    if name not in known:
        raise CannotJudge(unknown("starter for", name, known))
    if reason := missing(known[name]["needs"]):
        raise CannotJudge(reason)
    subjects, config = Path(FILE), root / "pyproject.toml"
    if os.path.lexists(subjects):
        raise CannotJudge(f"{FILE} is there already. To get a new one, move that file away.")
    read_config(root)
    place = subjects.absolute().relative_to(root).as_posix()
    entries = known[name]["config"].replace(FILE, json.dumps(place, ensure_ascii=False)[1:-1])
    try:
        addition = _addition(config, entries)
        with open(config, "ab") as file, open(subjects, "x", encoding="utf-8") as new:
            new.write(known[name]["code"])
            file.write(addition)
    except OSError as error:
        raise CannotJudge(f"cannot write {error.filename}: {error.strerror}.") from None
    say(one_line(f"Wrote {FILE} for {name}, and listed it in {os.path.relpath(config)}."))
    say("Run `feedcheck certify --profile quick`, and then put your own code into that file.")
    if not arguments.framework:
        say(f"There are also starters for {', '.join(each for each in known if each != name)}.")
    return 0


def _addition(config: Path, entries: str) -> bytes:
    """Return the bytes to append to the config, after checking that it will stay valid TOML."""
    before = config.read_bytes() if config.exists() else b""
    addition = entries.encode()
    if before:
        addition = (b"\n" if before.endswith(b"\n") else b"\n\n") + addition
    addition = addition.replace(b"\n", b"\r\n") if b"\r\n" in before else addition
    try:
        tomllib.loads((before + addition).decode("utf-8-sig"))
    except ValueError:
        raise CannotJudge(
            f"nothing was written, since a subject cannot be added at the end of {config}. Save "
            "it as UTF-8, with its subjects as [[tool.feedcheck.subjects]] tables."
        ) from None
    return addition
