"""`feedcheck laws`, which lists each contract's laws and options."""

import textwrap
from argparse import Namespace

from feedcheck.cli.progress import say
from feedcheck.core import Contract
from feedcheck.core.contract_options import describe_options
from feedcheck.runner.settings import find_contract
from feedcheck.suites import BUNDLED


def run(arguments: Namespace) -> int:
    contracts = map(find_contract, [arguments.contract] if arguments.contract else BUNDLED)
    say("\n\n".join(map(_listing, contracts)))
    return 0


def _listing(contract: Contract) -> str:
    entries = [
        (law.id, f"{law.statement} (main law)" if law.main else law.statement)
        for law in contract.laws
    ]
    for option in describe_options(contract.options):
        default = option.default if option.default not in ([], (), "", None) else "none"
        entries.append(
            (f"--set {option.name}=", f"{option.meaning} Takes {option.values}; default {default}.")
        )
    width = max(len(name) for name, _ in entries) + 4
    lines = [
        textwrap.fill(
            words, 100, initial_indent=f"  {name}".ljust(width), subsequent_indent=" " * width
        )
        for name, words in entries
    ]
    return "\n".join([f"{contract.name}: {contract.summary}", *lines])
