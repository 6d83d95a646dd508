"""The settings of a run, and the request that names each subject, its laws and its options."""

import math
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from feedcheck.core import CannotJudge, Contract, Law
from feedcheck.core.addresses import Address, load, require_file
from feedcheck.core.contract_options import resolve_options
from feedcheck.core.known_failures import ANY_KIND, Known
from feedcheck.core.phrases import unknown
from feedcheck.core.redaction import Secrets
from feedcheck.suites import BUNDLED


class Profile(NamedTuple):
    """How many generated cases, and how many seconds, a law gets after its required cases."""

    generated: int
    seconds: float
    # Whether time that is left goes to a law's `fresh` cases.
    tries_fresh_records: bool = False


PROFILES = {
    "quick": Profile(20, 3.0),
    "default": Profile(100, 30.0),
    "thorough": Profile(1000, 300.0, tries_fresh_records=True),
}
TIERS = ("all", "restart")


def project_root(start: Path | None = None) -> Path:
    """Return the nearest folder that has a pyproject.toml, or else the working directory."""
    start = start or Path.cwd()
    folders = (start, *start.parents)
    return next((each for each in folders if (each / "pyproject.toml").is_file()), start)


@dataclass(frozen=True)
class Settings:
    """The settings that apply to every subject of a run."""

    profile: str = "default"
    seed: int = 0
    timeout: float = 60.0
    budget: float | None = None
    jobs: int = 1
    root: Path = field(default_factory=project_root)
    # Whether to run the saved cases under the root first, and to save new failures there.
    keep_cases: bool = True
    environment: Mapping[str, str] = field(default_factory=dict)
    # Whether a known failure that is gone, or a skip for a missing framework, is an error.
    strict: bool = False
    # Whether the subjects are the bundled ones, which may all be skipped.
    survey: bool = False
    # Whether a main law may be skipped for a missing framework or device, as in pytest.
    skips_unavailable: bool = False

    def __post_init__(self) -> None:
        if self.profile not in PROFILES:
            raise CannotJudge(unknown("profile", str(self.profile), PROFILES))
        if not isinstance(self.seed, int):
            raise CannotJudge(f"the seed must be a whole number, not {self.seed!r}.")
        for name in ("timeout", "budget", "jobs"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise CannotJudge(f"{name} must be a number above zero, not {value!r}.")


def find_contract(name: str) -> Contract:
    """Return a bundled contract by its name, or any other contract by its address."""
    if ":" not in name and name not in BUNDLED:
        raise CannotJudge(unknown("contract", name, BUNDLED))
    found = load(name if ":" in name else f"feedcheck.suites.{name}:contract")
    if not isinstance(found, Contract):
        raise CannotJudge(f"{name} is a {type(found).__name__}, not a feedcheck.core.Contract.")
    return found


@dataclass(frozen=True, eq=False)
class Request:
    """One subject, with the laws to test, its options and its known failures."""

    contract_name: str
    contract: Contract
    # The subject's name in reports, and where a process can load it from.
    name: str
    address: Address | None
    # The options still have their secrets, so they stay out of the repr that pytest prints.
    options: dict[str, Any] = field(repr=False)
    laws: Sequence[Law]
    # Whether the user named the laws. A named law runs even if its prerequisite has failed.
    named: bool
    known: Sequence[Known]
    # A case and the name of a host. If this is set, only that case runs.
    replay: tuple[Any, str] | None = None
    # The failure that a replay looks for.
    expected: Known | None = None
    # If this is set, every law is skipped for this reason.
    skip: str | None = None
    # Whether to save the cases of known failures, so that a later run notices when they pass.
    keeps_known: bool = True
    # A timeout shorter than the run's, for a case that is expected to hang.
    timeout: float = math.inf
    # The laws that --tier leaves out. The other laws must not rely on them.
    left_out: Sequence[str] = ()

    def with_options(self, options: Mapping[str, Any]) -> "Request":
        given = {**self.options, **options}
        try:
            resolved = resolve_options(self.contract.name, self.contract.options, given)
        except CannotJudge as error:
            raise CannotJudge(Secrets(given).hide(str(error))) from None
        return replace(self, options=msgspec.to_builtins(resolved))

    def in_tier(self, tier: str) -> "Request":
        """Return this request without the laws outside the tier. Named laws always stay."""
        if tier not in TIERS:
            raise CannotJudge(unknown("tier", str(tier), TIERS))
        asked = self.laws if self.named else ()
        beyond = [law for law in self.contract.laws if not (law.needed_to_restart or law in asked)]
        if tier == "all":
            return self
        laws = [law for law in self.laws if law not in beyond]
        return replace(self, laws=laws, left_out=[law.id for law in beyond])

    def is_at(self, subject: str, base: Path) -> bool:
        return self.address == Address.parse(subject).absolute(base)


def request(
    contract_name: str,
    subject: str,
    *,
    base: Path | None = None,
    name: str | None = None,
    loadable: bool = True,
    laws: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    known: Sequence[Known | Mapping[str, str]] = (),
    replay: tuple[Any, str] | None = None,
) -> Request:
    """Check the caller's arguments, and return them as a request. Paths start at `base`."""
    base = base or Path.cwd()
    if ":" in contract_name:
        contract_name = str(Address.parse(contract_name).absolute(base))
    contract = find_contract(contract_name)
    address = Address.parse(subject).absolute(base) if loadable else None
    if address and address.is_file:
        require_file(Path(address.place))
    chosen = {contract.law(id).id for id in laws}
    return Request(
        contract_name=contract_name,
        contract=contract,
        name=name or subject,
        address=address,
        options={},
        laws=[law for law in contract.laws if law.id in chosen or not chosen],
        named=bool(chosen),
        known=[_checked(contract, each) for each in known],
        replay=replay,
    ).with_options(options or {})


def command_request(contract_name: str, command: Sequence[Any], **asked: Any) -> Request:
    """Return the request for a subject that is a command. `asked` is passed to `request`."""
    words = [os.fspath(word) if isinstance(word, os.PathLike) else str(word) for word in command]
    if not (subject := find_contract(contract_name).command_subject):
        raise CannotJudge(
            f"the contract {contract_name} cannot test a command. Name a function as path.py:name."
        )
    if not words:
        raise CannotJudge("the command is empty. Write it as in: -- python train.py {folder}")
    asked["options"] = {**(asked.get("options") or {}), "command": words}
    asked["name"] = shlex.join(Secrets({"command": words}).options["command"])
    return request(contract_name, subject, **asked)


def _checked(contract: Contract, declared: Known | Mapping[str, str]) -> Known:
    try:
        known = msgspec.convert(declared, Known)
        re.compile(known.when or "")
    except (msgspec.ValidationError, re.error) as error:
        raise CannotJudge(
            f"the known failure {declared!r} is not valid: {error}. "
            "It needs a law, a kind and a reason, and may have `exception`, `when` and `where`."
        ) from None
    contract.law(known.law)
    if known.kind not in contract.all_kinds and not (
        known.kind == ANY_KIND and (known.when or known.where)
    ):
        raise CannotJudge(unknown("kind of violation", known.kind, contract.all_kinds))
    if known.exception is not None and not (
        known.kind == "raised" and known.exception.isidentifier()
    ):
        raise CannotJudge(
            f"the known failure of {known.law} has exception = {known.exception!r}. That goes "
            'with kind = "raised", and is the bare name of a class, such as "IndexError".'
        )
    if not known.reason.strip():
        raise CannotJudge(f"the known failure of {known.law} needs a reason.")
    return known
