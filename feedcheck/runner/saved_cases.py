"""Saved cases. Each failure gets one JSON file, which holds everything that a replay needs."""

import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from feedcheck.core import CannotJudge
from feedcheck.core.addresses import Address
from feedcheck.core.redaction import Secrets, hidden_in, restored
from feedcheck.runner.assignment import EarlierCase
from feedcheck.runner.files import MAX_FILE_BYTES, converted, read_json, write_atomically
from feedcheck.runner.results import Failure, Result, Sighting
from feedcheck.runner.settings import Request, find_contract, project_root, request

FORMAT = 1
CASES_FOLDER = Path(".feedcheck", "cases")


class SavedCase(Struct, kw_only=True, forbid_unknown_fields=True):
    format: int
    contract: str
    subject: str
    law: str
    options: dict[str, Any] = {}
    host: str = ""
    kind: str = ""
    exception: str = ""
    description: list[str] = []
    # This is False for a closure or a lambda, whose `subject` is a label and not an address.
    importable: bool = True
    # For a hang, this is the timeout in seconds that the call exceeded.
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None
    versions: dict[str, str] = {}
    case: Any

    def is_older_copy_of(self, other: "SavedCase") -> bool:
        same = ("law", "subject", "host", "case")
        options = _as_stored(other.options)
        return all(getattr(self, name) == getattr(other, name) for name in same) and all(
            options.get(name) == value for name, value in _as_stored(self.options).items()
        )

    def with_secrets(
        self, words: list[str], configured: Iterable[Mapping[str, Any]]
    ) -> tuple["SavedCase", str]:
        """Return the case with its secrets put back, and a sentence that says where they came from.

        The secrets come from `words`, or from a subject in the config that has the same command.
        """
        if not (names := hidden_in(self.options)):
            return self, ""
        sources = [("the command line", Secrets({"command": words}).by_name)]
        for options in configured:
            if _command_of(options) == _command_of(self.options):
                sources.append(("the config", Secrets(options).by_name))
        values, told = {}, []
        for name in names:
            source = next(((place, each) for place, each in sources if name in each), None)
            if source is None:
                raise CannotJudge(
                    f"it does not hold the secret {name}. Give the command with its secrets after "
                    "--, as in `feedcheck replay CASE.json -- python train.py --token VALUE`, or "
                    "list that command under [[tool.feedcheck.subjects]] in pyproject.toml."
                )
            values[name] = source[1][name]
            told.append(f"{name} is taken from {source[0]}")
        saved = msgspec.structs.replace(self, options=restored(self.options, values))
        return saved, f"The case holds no secrets: {', '.join(told)}."

    def replay_request(self, base: Path) -> Request:
        if not self.importable:
            raise CannotJudge(
                f"{self.subject} is a closure, a lambda or an unnamed partial, which only its "
                "own test can build. Run that test: it tries this case first."
            )
        wanted = request(
            self.contract,
            self.subject,
            base=base,
            laws=[self.law],
            options=self.options,
            replay=(self.case, self.host),
        )
        return dataclasses.replace(wanted, timeout=self.timeout) if self.timeout else wanted


def _as_stored(options: Mapping[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(Secrets(options).options)))


def _command_of(options: Mapping[str, Any]) -> list[str]:
    """Return the command without its secrets, so that a case still matches after they change."""
    return list(Secrets({"command": options.get("command", [])}).options["command"])


def read_case(path: Path) -> SavedCase:
    data = read_json(path)
    version = data.get("format") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise CannotJudge(
            f"{path} has format {version}, and this feedcheck reads up to {FORMAT}. Upgrade it."
        )
    if isinstance(data, dict) and "results" in data:
        raise CannotJudge(f"{path} is a report. Cases are saved under {CASES_FOLDER}.")
    saved = converted(data, SavedCase, path)
    if saved.format != FORMAT:
        raise CannotJudge(f"{path} has format {saved.format}, which has never existed.")
    return saved


def looks_like_a_case(path: Path) -> bool:
    """Guess from a file's name or keys whether it is meant to be a case, even a damaged one."""
    if path.name.startswith(".") or not path.is_file():
        return False
    if re.fullmatch(r"\w+\.[\w.-]+-[0-9a-f]{8}\.json", path.name):
        return True
    try:
        with open(path, "rb") as file:
            start = file.read(MAX_FILE_BYTES).replace(b"\0", b"")
    except OSError:
        return True
    return b'"contract"' in start and b'"results"' not in start


def project_of(case_file: Path) -> Path:
    folder = case_file.resolve().parent
    return folder.parents[1] if folder.parts[-2:] == CASES_FOLDER.parts else project_root()


def replay_of(saved: SavedCase, path: Path) -> Request:
    """Return the request that replays the case from this file."""
    try:
        wanted = saved.replay_request(project_of(path))
    except CannotJudge as error:
        raise CannotJudge(f"cannot replay {path}: {error}") from None
    converted(saved.case, find_contract(wanted.contract_name).law(saved.law).case_type, path)
    return wanted


def _write_case(path: Path, saved: SavedCase) -> None:
    fields = msgspec.to_builtins(saved).items()
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in fields]
    write_atomically(path, "{\n" + ",\n".join(lines) + "\n}\n")


class CaseStore:
    """The saved cases of one project."""

    def __init__(self, root: Path, timeout: float | None = None) -> None:
        self._timeout = timeout
        self._root = root
        self._folder = root / CASES_FOLDER
        paths = filter(looks_like_a_case, sorted(self._folder.glob("*.json")))
        self._saved = {path: read_case(path) for path in paths}

    def earlier(self, wanted: Request, law: str, host: str | None) -> list[EarlierCase]:
        """Return the saved cases of a law for this host, or for every host if `host` is None."""
        found = []
        for path, saved in self._saved.items():
            if saved.law != law or (host is not None and saved.host not in ("", host)):
                continue
            if _command_of(saved.options) != _command_of(wanted.options):
                continue
            earlier = EarlierCase(saved.case, saved.kind, saved.exception, os.path.relpath(path))
            if saved.subject == self._subject(wanted):
                converted(saved.case, wanted.contract.law(law).case_type, path)
                found.append(earlier)
            elif saved.importable:
                # Only the child that imports the subject can tell if this address names it too.
                earlier.subject = str(Address.parse(saved.subject).absolute(self._root))
                found.append(earlier)
        return found

    def keep(self, wanted: Request, result: Result) -> None:
        """Save the case of each violation in a result, and put the file's path in the result."""
        self._take_out_secrets(wanted, result)
        findings: list[Result | Sighting | Failure] = [*result.known] if wanted.keeps_known else []
        if result.status == "fail":
            findings += [result, *result.other_failures]
        for finding in findings:
            try:
                finding.saved_as = self._write(wanted, result, finding)
            except OSError as error:
                result.notes.append(
                    f"the case was not saved under {self._folder}: {error.strerror}"
                )
        if result.status == "known":
            result.saved_as = result.known[0].saved_as

    def _take_out_secrets(self, wanted: Request, result: Result) -> None:
        """Rewrite any saved case of this command that still contains a secret."""
        for path, saved in self._saved.items():
            secrets = Secrets(saved.options)
            if not secrets.by_name or _command_of(saved.options) != _command_of(wanted.options):
                continue
            self._saved[path] = msgspec.structs.replace(
                saved, options=secrets.options, description=secrets.hide(saved.description)
            )
            try:
                _write_case(path, self._saved[path])
                outcome = "feedcheck has removed it"
            except OSError as error:
                outcome = f"feedcheck could not remove it: {error.strerror}"
            lines = result.violation.details if result.violation else result.notes
            lines.append(
                f"{os.path.relpath(path)} held a secret. {outcome}. "
                "If that file was shared, replace the secret."
            )

    def _write(self, wanted: Request, result: Result, finding: Result | Sighting | Failure) -> str:
        saved = SavedCase(
            format=FORMAT,
            contract=str(Address.parse(wanted.contract_name).relative(self._root)),
            subject=self._subject(wanted),
            law=result.law,
            options=Secrets(wanted.options).options,
            host=finding.host,
            kind=finding.violation.kind if finding.violation else "",
            exception=finding.violation.exception if finding.violation else "",
            description=finding.description,
            importable=wanted.address is not None,
            timeout=self._timeout
            if finding.violation and finding.violation.kind == "hung"
            else None,
            versions=result.versions,
            case=finding.case,
        )
        identity = json.dumps(
            [saved.subject, saved.options, saved.host, saved.case], sort_keys=True
        )
        digest = hashlib.sha256(identity.encode()).hexdigest()[:8]
        law = re.sub(r"[^\w.-]", "_", saved.law)
        # The same case may be stored under another name, if it was saved with fewer options.
        earlier = (path for path, each in self._saved.items() if each.is_older_copy_of(saved))
        path = next(earlier, self._folder / f"{law}-{digest}.json")
        # An existing file stays as it is, so that a committed case does not change on each run.
        if path not in self._saved:
            _write_case(path, saved)
        return os.path.relpath(path)

    def _subject(self, wanted: Request) -> str:
        return str(wanted.address.relative(self._root)) if wanted.address else wanted.name
