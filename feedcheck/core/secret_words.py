"""Finds the secrets in a command, by the names of its flags and variables."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# The marker that replaces a secret. It contains the secret's name.
MARKER = re.compile(r"<hidden:([\w.-]+)>")

_NAME = r"[A-Za-z_][\w.-]{0,99}"
_VALUE = r"""(?:'(?P<single>[^']+)'|"(?P<double>(?:\\.|[^"\\])+)"|(?P<bare>[^\s&;'"]+))"""
_SCHEME = r"(?i:(?:bearer|basic|token)\s+)?"
# Each pattern only looks ahead at the value, so `--env=HF_TOKEN=abc` is tried under both names.
_IN_TEXT = [
    re.compile(rf"(?<![\w-])--?(?P<name>{_NAME})(?=\s+(?!--){_VALUE})"),
    re.compile(rf"(?<![\w.])(?P<name>{_NAME})(?==(?!=){_VALUE})"),
    re.compile(rf"""(?<![\w./-])(?P<name>{_NAME})(?=(?:["']\s*:\s*|:\s+){_SCHEME}{_VALUE})"""),
]
_IN_URL = {
    "password": re.compile(r"://[^\s/:@<]*:(?!\d+/)([^\s/]+|[^\s@]+)@"),
    # Git hosts take a token in place of the user.
    "token": re.compile(r"https?://([\w.~%-]{16,})@"),
}
_FLAG = re.compile(rf"--?({_NAME})")
_ASSIGNMENT = re.compile(rf"[-+]*({_NAME})=(.+)", re.DOTALL)
_ANOTHER_FLAG = re.compile(r"--[\w.-]*(=.*)?|-[A-Za-z]", re.DOTALL)
# These values are not secrets: a switch, a shell variable, or a placeholder such as {folder}.
_NO_SECRET = re.compile(r"(?i:true|false|none|null)|\$\{?[A-Z_]+\}?|\{[a-z_]+\}(/.*)?")
_QUANTITY = re.compile(r"-?\d{1,7}(\.\d+)?(e-?\d+|[kmbt])?", re.IGNORECASE)

_PASSWORD = re.compile(
    r".*(secrets?|passwords?|passwd|passphrase|credentials?)|pass|pwd|pw|auth|authorization"
)
_TOKEN = re.compile(r".*token|(?!monkey|turkey|hotkey).*key|pat")
_ABOUT_ACCESS = re.compile(r"(api|access|hf|hub|private)((token|key)s?)?")
# A name that ends in one of these words does not hold the secret itself, as in `--token-file`.
_ABOUT_A_SECRET = re.compile(
    r"file|path|dir|url|name|env|type|mode|dim|size|len|length|count|budget|limit|heads|sock"
    r"|error"
)
# With these words, "token" and "key" refer to the data, as in `--eos-token` and `--text-key`.
_ABOUT_DATA = re.compile(
    r"(eos|bos|eod|pad|unk|mask|sep|cls|stop|start|end|special|per|max|min|num|text|input|output"
    r"|label|target|prompt|image|column|sort|group|json|metric)(token|key)?"
)


class SecretSpan(NamedTuple):
    """A secret's name, the index of the word that holds it, and its place in that word."""

    name: str
    word: int
    start: int
    end: int


def is_secret(name: str, value: str) -> bool:
    """Return whether a flag or a variable with this name and value holds a secret."""
    if not value.strip() or MARKER.search(value) or _NO_SECRET.fullmatch(value):
        return False
    parts = _parts_of(name)
    if not parts or _ABOUT_A_SECRET.fullmatch(parts[-1]):
        return False
    if any(map(_PASSWORD.fullmatch, parts)):
        return True
    # In `output.wandb_key`, only the last part of the path says what kind of token it is.
    own = _parts_of(name.rpartition(".")[2])
    is_for_access, is_quantity = any(map(_ABOUT_ACCESS.fullmatch, own)), _QUANTITY.fullmatch(value)
    if any(map(_TOKEN.fullmatch, parts)):
        return is_for_access or not (is_quantity or any(map(_ABOUT_DATA.fullmatch, own)))
    return is_for_access and not is_quantity and parts[-1].endswith(("tokens", "keys"))


def _parts_of(name: str) -> list[str]:
    return [part.lower() for part in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def in_words(words: Sequence[str]) -> Iterator[SecretSpan]:
    """Yield the secrets in a command's words, in order. A word may be a whole shell line."""
    for index, word in enumerate(words):
        before = words[index - 1] if index else ""
        flag, assignment = _FLAG.fullmatch(before), _ASSIGNMENT.fullmatch(word)
        is_script = re.fullmatch(r"-[a-z]*c", before)
        if flag and not _ANOTHER_FLAG.fullmatch(word) and is_secret(flag[1], word):
            yield SecretSpan(flag[1], index, 0, len(word))
        elif assignment and not is_script and is_secret(*assignment.groups()):
            yield SecretSpan(assignment[1], index, *assignment.span(2))
        else:
            yield from (found._replace(word=index) for found in in_text(word))


def in_text(text: str) -> Iterator[SecretSpan]:
    """Yield the secrets in a shell line, a URL, an HTTP header or a JSON object, in order."""
    found = [
        SecretSpan(name, 0, *match.span(1))
        for name, pattern in _IN_URL.items()
        for match in pattern.finditer(text)
        if is_secret(name, match[1])
    ]
    for match in (match for pattern in _IN_TEXT for match in pattern.finditer(text)):
        group = next(each for each in ("single", "double", "bare") if match[each])
        if is_secret(match["name"], match[group]):
            found.append(SecretSpan(match["name"], 0, *match.span(group)))
    end = 0
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if each.start >= end:
            yield each
            end = each.end
