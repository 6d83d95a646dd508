"""`feedcheck certify`, which tests subjects against the laws of a contract."""

import dataclasses
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from feedcheck.cli import running
from feedcheck.cli.config import Config, ConfiguredSubject, read_config
from feedcheck.core import CannotJudge
from feedcheck.core.phrases import unknown
from feedcheck.releases.hints import add_hints
from feedcheck.runner.settings import (
    Request,
    Settings,
    command_request,
    find_contract,
    project_root,
    request,
)
from feedcheck.toolkit import torchrun


def run(arguments: Namespace) -> int:
    root = project_root()
    config = read_config(root)
    options = running.options_from(arguments.set)
    requests = narrowed(_requests(arguments, config, root), arguments.law, options)
    requests = [each.in_tier(arguments.tier or config.tier) for each in requests]
    words = [word for each in requests for word in each.options.get("command", ())]
    settings = running.settings_from(arguments, config, [*map(Path, words)], root=root)
    # Every rank installs the packages of --with, because their machines may share no cache.
    settings = running.with_overlays(settings, arguments)
    if not torchrun.is_launched():
        return _certify(arguments, requests, settings)
    with torchrun.taking_part(settings.environment) as leads:
        # Rank 0 has the report, and its exit code decides the job's.
        return _certify(arguments, requests, dataclasses.replace(settings, jobs=1)) if leads else 0


def _certify(arguments: Namespace, requests: Sequence[Request], settings: Settings) -> int:
    report = running.search(arguments, requests, settings)
    add_hints(report.results, requests)
    return running.present(arguments, report, listed=True)


def _requests(arguments: Namespace, config: Config, root: Path) -> list[Request]:
    def declared_as(entry: ConfiguredSubject, name: str | None = None) -> Request:
        try:
            asked: dict[str, Any] = {"laws": entry.laws, "options": entry.options}
            asked |= {"base": root, "name": name, "known": entry.known}
            if entry.command is None:
                subject = entry.subject or _default_subject(entry.contract)
                return request(entry.contract, subject, **asked)
            if entry.subject:
                raise CannotJudge("an entry has both `subject` and `command`. Keep one.")
            return command_request(entry.contract, entry.words(), **asked)
        except CannotJudge as error:
            raise CannotJudge(
                f"in [tool.feedcheck] of {root / 'pyproject.toml'}: {error}"
            ) from None

    if arguments.contract is None:
        if arguments.job_command is not None:
            raise CannotJudge(
                "name the contract before --, as in: feedcheck certify job -- COMMAND"
            )
        if not config.subjects:
            raise CannotJudge(
                "nothing to certify. Run `feedcheck init` or `feedcheck certify CONTRACT "
                f"path.py:name`, or list subjects under [[tool.feedcheck.subjects]] in "
                f"{root / 'pyproject.toml'}."
            )
        return _distinct([declared_as(entry) for entry in config.subjects])
    entries = [entry for entry in config.subjects if entry.contract == arguments.contract]
    if (command := arguments.job_command) is not None:
        if arguments.subjects:
            raise CannotJudge("name a function, or a command after --, but not both.")
        declared = [declared_as(entry) for entry in entries if entry.command is not None]
        same_command = [each for each in declared if [*each.options["command"]] == command]
        return _distinct(same_command or [command_request(arguments.contract, command)])
    if not arguments.subjects and not entries and ":" in arguments.contract:
        raise CannotJudge(
            f"name the contract first, as in: feedcheck certify resume {arguments.contract}"
        )
    if not arguments.subjects and entries:
        return _distinct([declared_as(entry) for entry in entries])
    requests = []
    for subject in dict.fromkeys(arguments.subjects or [_default_subject(arguments.contract)]):
        named = request(arguments.contract, subject)
        # A subject keeps the options and known failures that the config gives it.
        same = [entry for entry in entries if entry.subject and named.is_at(entry.subject, root)]
        requests += [declared_as(entry, subject) for entry in same] or [named]
    return _distinct(requests)


def _default_subject(contract: str) -> str:
    if default := find_contract(contract).default_subject:
        return default
    command = ", or a command after --" if find_contract(contract).command_subject else ""
    raise CannotJudge(
        f"{contract} needs a subject. Name one as path.py:name or module:name{command}."
    )


def _distinct(requests: Sequence[Request]) -> list[Request]:
    """Number a subject that appears twice, because a report identifies results by its name."""
    seen: list[tuple[str, str]] = []
    distinct = []
    for each in requests:
        seen.append((each.contract.name, each.name))
        times = seen.count(seen[-1])
        distinct.append(
            dataclasses.replace(each, name=f"{each.name} ({times})") if times > 1 else each
        )
    return distinct


def narrowed(
    requests: Sequence[Request], laws: Sequence[str], options: Mapping[str, str]
) -> list[Request]:
    """Apply --law and --set to the requests whose contract has that law or option."""
    contracts = {each.contract.name: each.contract for each in requests}.values()
    known_laws = [law.id for contract in contracts for law in contract.laws]
    known_options = {
        name: None for contract in contracts for name in contract.options.__struct_fields__
    }
    for what, names, known in (("law", laws, known_laws), ("option", options, known_options)):
        for name in names:
            if name not in known:
                raise CannotJudge(unknown(what, name, known))
    chosen = []
    for each in requests:
        own = [law for law in each.contract.laws if law.id in laws]
        fields = each.contract.options.__struct_fields__
        each = each.with_options({name: value for name, value in options.items() if name in fields})
        if own:
            chosen.append(dataclasses.replace(each, laws=own, named=True))
        elif not laws:
            chosen.append(each)
    return chosen
