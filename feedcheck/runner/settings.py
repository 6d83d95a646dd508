"""What to run, and how."""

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
    """How far one law is searched beyond its required cases: until either limit is reached."""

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
    """The nearest folder with a pyproject.toml, else the working directory."""
    start = start or Path.cwd()
    folders = (start, *start.parents)
    return next((each for each in folders if (each / "pyproject.toml").is_file()), start)


@dataclass(frozen=True)
class Settings:
    """How a run goes, whatever its subjects."""

    profile: str = "default"
    seed: int = 0
    timeout: float = 60.0
    budget: float | None = None
    jobs: int = 1
    root: Path = field(default_factory=project_root)
    # Whether cases under the root are run first, and new ones saved there.
    keep_cases: bool = True
    environment: Mapping[str, str] = field(default_factory=dict)
    # Whether a stale known failure, or a skip for want of something here, is an error.
    strict: bool = False
    # Whether the subjects are the bundled ones, which may all be skipped.
    survey: bool = False
    # Whether a main law may be skipped for want of a framework or a device, as pytest's tests are.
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
    """A bundled contract by its name, or anyone's by its address."""
    if ":" not in name and name not in BUNDLED:
        raise CannotJudge(unknown("contract", name, BUNDLED))
    found = load(name if ":" in name else f"feedcheck.suites.{name}:contract")
    if not isinstance(found, Contract):
        raise CannotJudge(f"{name} is a {type(found).__name__}, not a feedcheck.core.Contract.")
    return found


@dataclass(frozen=True, eq=False)
class Request:
    """One subject, checked as far as is possible without importing it, and its laws."""

    contract_name: str
    contract: Contract
    # The subject's name in reports, and where a process can load it from.
    name: str
    address: Address | None
    # With their secrets, which only the subject may see. pytest prints a request that fails.
    options: dict[str, Any] = field(repr=False)
    laws: Sequence[Law]
    # A law that was asked for by name runs even when its premise has failed.
    named: bool
    known: Sequence[Known]
    # Set to run this one case, on this host, in place of a search.
    replay: tuple[Any, str] | None = None
    # For a replay: the one fault that it asks about.
    expected: Known | None = None
    # Set to report every law as skipped, for this reason.
    skip: str | None = None
    # Whether the cases of known failures are saved too, so that they can be found stale.
    keeps_known: bool = True
    # Set to wait less than the run does, for a case that is expected to hang.
    timeout: float = math.inf
    # Laws that the caller does not rely on, so that no other may.
    left_out: Sequence[str] = ()

    def with_options(self, options: Mapping[str, Any]) -> "Request":
        given = {**self.options, **options}
        try:
            resolved = resolve_options(self.contract.name, self.contract.options, given)
        except CannotJudge as error:
            raise CannotJudge(Secrets(given).hide(str(error))) from None
        return replace(self, options=msgspec.to_builtins(resolved))

    def in_tier(self, tier: str) -> "Request":
        """Without the laws that are beyond the tier, but for those that were named."""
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
    """Check what the caller asked for. Paths are relative to `base`."""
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
    """For a subject that is a command. `asked` is as for `request`."""
    words = [os.fspath(word) if isinstance(word, os.PathLike) else str(word) for word in command]
    if not (subject := find_contract(contract_name).command_subject):
        raise CannotJudge(
            f"only the contract job judges a command. {contract_name} needs a function."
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
