"""`feedcheck survey`, which tests the installed libraries through the bundled adapters."""

import dataclasses
from argparse import Namespace

from feedcheck.cli import running
from feedcheck.cli.certify import narrowed
from feedcheck.cli.config import Config
from feedcheck.core import CannotJudge
from feedcheck.core.phrases import unknown
from feedcheck.fixtures import Fixture, fixtures
from feedcheck.fixtures.survey import known_in
from feedcheck.runner.settings import Request, request
from feedcheck.suites import CONTRACTS
from feedcheck.toolkit.frameworks import missing

_SLOW = "this adapter is slow. To run it, name it with --adapter, or use --profile thorough"


def run(arguments: Namespace) -> int:
    for contract in arguments.contracts:
        if contract not in CONTRACTS:
            raise CannotJudge(unknown("contract", contract, CONTRACTS))
    settings = running.with_overlays(
        running.settings_from(arguments, Config(), survey=True), arguments
    )
    runs_slow = settings.profile == "thorough" or bool(arguments.adapter)
    requests = [
        _request(contract, fixture, settings.environment.get("PYTHONPATH"), runs_slow)
        for contract in dict.fromkeys(arguments.contracts or CONTRACTS)
        for fixture in fixtures("adapters", contract)
        if not arguments.adapter or any(text in fixture.name for text in arguments.adapter)
    ]
    if not requests:
        raise CannotJudge(f"no adapter has {' or '.join(arguments.adapter)} in its name.")
    requests = narrowed(requests, arguments.law, running.options_from(arguments.set))
    requests = [each.in_tier(arguments.tier or "all") for each in requests]
    return running.present(arguments, running.search(arguments, requests, settings), listed=True)


def _request(contract: str, fixture: Fixture, python_path: str | None, runs_slow: bool) -> Request:
    wanted = request(
        contract,
        fixture.subject,
        name=fixture.name,
        options=fixture.options,
        known=known_in(fixture, contract, python_path),
    )
    skip = missing(fixture.needs, python_path) or (
        _SLOW if fixture.slow and not runs_slow else None
    )
    return dataclasses.replace(wanted, skip=skip, keeps_known=False)
