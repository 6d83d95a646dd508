"""The integers in a job's command and source code, which is where its thresholds usually are.

A job runs in other processes, so its files are read as text, and none of its code is run here.
"""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path

# This matches 500 and 10_000, but no part of 0.01, 3e-4, float32 or gpt-2.
_INTEGER = re.compile(r"(?<![\w.])(?<![a-zA-Z]-)\d[\d_]{0,8}(?![\w.])")
_SOURCE_SUFFIXES = {".py", ".sh", ".json", ".toml", ".yaml", ".yml"}
_MOST_FILES, _MOST_CHARACTERS = 50, 200_000


def integers_in(words: Iterable[str], sources: Iterable[str]) -> list[int]:
    """Return the integers in a command's words, in the files that they name, and in `sources`."""
    texts = [*words]
    # A config file may be given as --config=train.yaml.
    paths = [Path(name) for name in (*(word.rpartition("=")[2] for word in texts), *sources)]
    files = [path for path in dict.fromkeys(paths) if path.suffix in _SOURCE_SUFFIXES]
    for path in files[:_MOST_FILES]:
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            texts.append(file.read(_MOST_CHARACTERS))
    found = (int(each.replace("_", "")) for text in texts for each in _INTEGER.findall(text))
    return [*dict.fromkeys(found)]
