"""Hides a command's secrets in reports and saved cases, and puts them back for a replay."""

import functools
import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast
from urllib.parse import quote, unquote

from msgspec import Struct
from msgspec.structs import replace

from feedcheck.core.secret_words import MARKER, SecretSpan, in_text, in_words

T = TypeVar("T")

# A shorter value may be an ordinary word, so it is hidden only where it stands alone.
_DISTINCT = 8
# Where a text was cut inside a secret, this many of its characters are recognised.
_SHORTEST_PART = 5
# These fields hold feedcheck's own names and data, which a secret can only resemble by chance.
_NOT_TEXT = frozenset(
    {"case", "options", "law", "needs", "status", "skip_cause", "stopped_by", "kind", "mark"}
)


class Secrets:
    """The secrets in a subject's options: in its command, and in any other words or text."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        # This maps each secret to the name in its marker. The command is read first, so that a
        # replay that is given only the command numbers the names in the same way.
        self._names: dict[str, str] = {}
        in_order = sorted(options, key=lambda name: (name != "command", name))
        self.options = dict(options) | {name: self._marked(options[name]) for name in in_order}
        # A secret may also appear in another word, where no flag names it.
        self.options = _changed(self.options, self._without_copies)

    @property
    def by_name(self) -> Mapping[str, str]:
        return {name: value for value, name in self._names.items()}

    def hide(self, shown: T) -> T:
        """Return a text or a result with these secrets, and those in the environment, hidden."""
        return _changed(shown, self._without_any) if self._spellings else shown

    def _marked(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._marked_words([value], in_text(value))[0]
        if isinstance(value, list | tuple) and all(isinstance(word, str) for word in value):
            return type(value)(self._marked_words(value, in_words(value)))
        if isinstance(value, dict):
            return {key: self._marked(each) for key, each in value.items()}
        return value

    def _marked_words(self, words: Sequence[str], secrets: Iterable[SecretSpan]) -> list[str]:
        named = [(each, self._name(each, words[each.word])) for each in secrets]
        marked = list(words)
        for each, name in reversed(named):
            word = marked[each.word]
            marked[each.word] = word[: each.start] + _marker(name) + word[each.end :]
        return marked

    def _name(self, found: SecretSpan, word: str) -> str:
        name, number = found.name, 1
        while name in self._names.values():
            number += 1
            name = f"{found.name}-{number}"
        return self._names.setdefault(word[found.start : found.end], name)

    def _without_copies(self, word: str) -> str:
        for value in sorted(self._names, key=len, reverse=True):
            if len(value) >= _DISTINCT:
                word = _outside_markers(re.escape(value), _marker(self._names[value]), word)
        return word

    @functools.cached_property
    def _spellings(self) -> list[tuple[str, str]]:
        """Each way in which a program may print a secret, with its name, longest first."""
        names = dict(_in_environment()) | self._names
        spelt = {each: name for value, name in names.items() for each in _spellings_of(value)}
        return sorted(spelt.items(), key=lambda item: -len(item[0]))

    def _without_any(self, text: str) -> str:
        for value, name in self._spellings:
            if value in text:
                alone = rf"(?<![^\W_]){re.escape(value)}(?![^\W_])"
                pattern = re.escape(value) if len(value) >= _DISTINCT else alone
                text = _outside_markers(pattern, _marker(name), text)
        for value, name in self._spellings:
            if len(value) >= _DISTINCT and (pattern := _parts_at_cuts(value, text)):
                text = _outside_markers(pattern, _marker(name), text)
        return text


def hidden_in(options: Mapping[str, Any]) -> list[str]:
    """Return the names of the secrets that were taken out of these options."""
    return list(dict.fromkeys(MARKER.findall(json.dumps(options, ensure_ascii=False))))


def restored(options: Mapping[str, Any], values: Mapping[str, str]) -> dict[str, Any]:
    return _changed(dict(options), lambda text: MARKER.sub(lambda found: values[found[1]], text))


def _marker(name: str) -> str:
    return f"<hidden:{name}>"


def _outside_markers(pattern: str, marker: str, text: str) -> str:
    either = f"{MARKER.pattern}|{pattern}"
    return re.sub(either, lambda found: found[0] if found[1] else marker, text)


def _in_environment() -> Iterator[tuple[str, str]]:
    """Yield the secrets in environment variables, which a job inherits and may print."""
    words = [f"{name}={value}" for name, value in os.environ.items()]
    for found in in_words(words):
        value = words[found.word][found.start : found.end]
        if len(value) >= _DISTINCT and not os.path.exists(value):
            yield value, found.name


def _spellings_of(value: str) -> list[str]:
    # A number of a few digits cannot be told from the steps and records in a report.
    if value.isdigit() and len(value) < 4:
        return []
    escaped = [repr(value)[1:-1], ascii(value)[1:-1], json.dumps(value)[1:-1]]
    in_urls = [quote(value, safe="", errors="replace"), unquote(value)]
    in_a_shell = shlex.quote(value).removeprefix("'").removesuffix("'")
    items = [item for item in re.split(r"[\s,;&]+", value) if len(item) >= _DISTINCT]
    return [value, *escaped, *in_urls, in_a_shell, *items]


def _parts_at_cuts(value: str, text: str) -> str:
    """Return a pattern for the start or end of a secret that was shortened or line-wrapped."""
    sizes = range(len(value) - 1, _SHORTEST_PART - 1, -1)
    patterns = []
    if value[:_SHORTEST_PART] in text:
        starts = "|".join(re.escape(value[:size]) for size in sizes if value[:size] in text)
        patterns.append(rf"(?:{starts})(?= ?\.\.\.|\n|\Z)")
    if value[-_SHORTEST_PART:] in text:
        ends = "|".join(re.escape(value[-size:]) for size in sizes if value[-size:] in text)
        patterns.append(rf"(?:\A|(?<=\n)|(?<=\.\.\.)|(?<=\| ))(?:{ends})")
    return "|".join(patterns)


def _changed(data: T, change: Callable[[str], str]) -> T:
    """Return a copy of `data` with `change` applied to each string in it."""
    copy: Any = data
    if isinstance(data, str):
        copy = change(data)
    elif isinstance(data, list | tuple):
        copy = type(data)(_changed(each, change) for each in data)
    elif isinstance(data, dict):
        # A key with a space is a message, such as a key of `Result.set_aside`, and not a name.
        copy = {
            change(key) if " " in str(key) else key: _changed(each, change)
            for key, each in data.items()
        }
    elif isinstance(data, Struct):
        names = [name for name in data.__struct_fields__ if name not in _NOT_TEXT]
        copy = replace(data, **{name: _changed(getattr(data, name), change) for name in names})
    return cast(T, copy)
