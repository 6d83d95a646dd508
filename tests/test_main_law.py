"""Nothing conforms while its contract's main question is open."""

import pytest

from feedcheck.runner.settings import find_contract
from feedcheck.suites import CONTRACTS

CONTRACT = '''
from hypothesis import strategies as st
from msgspec import Struct
from feedcheck.core import Cases, Contract, Host, SetAside, Skip, TurnedOff, Violation, law

class Options(Struct, frozen=True):
    ending: str = ""

CASES = Cases(lambda _: st.just(1), required=lambda _: [1])

@law("own.starts", CASES)
def starts(subject, case):
    """It starts."""
    if subject.options.ending == "blocked":
        raise Violation("lost", "it does not start")

def hosts(options):
    return [Host("a"), Host("b")] if options.ending == "one-host" else [Host("a")]

@law("own.records", CASES, needs=["own.starts"], main=True)
def records(subject, case):
    """It has every record."""
    endings = {"skip": Skip, "aside": SetAside, "off": TurnedOff}
    if subject.options.ending in endings:
        raise endings[subject.options.ending]("the records cannot be seen")

@law("own.hosts", CASES, hosts=hosts, main=True)
def on_hosts(subject, case):
    """It works on each host."""
    if subject.trial.host == "b":
        raise Skip("this host is missing")

contract = Contract("own", "Own.", [starts, records, on_hosts], options=Options)
'''


@pytest.mark.parametrize(
    ("flags", "code", "statuses"),
    [
        ("--set ending=skip", 2, "pass error pass"),
        ("--set ending=aside", 2, "pass error pass"),
        ("--set ending=off", 0, "pass skipped pass"),
        ("--set ending=skip --law own.starts", 0, "pass"),
        ("--set ending=blocked", 1, "fail skipped pass"),
        ("--set ending=one-host", 0, "pass pass skipped"),
    ],
)
def test_a_main_law_is_skipped_only_by_the_user_or_a_failure(project, flags, code, statuses):
    project.write("own.py", CONTRACT)
    run = project.run("certify", "own.py:contract", "builtins:list", "--jobs", 1, *flags.split())
    assert (run.code, [*run.statuses.values()]) == (code, statuses.split()), run
    if code == 2:
        assert "the records cannot be seen" in run.output and "main question" in run.output


@pytest.mark.parametrize("name", CONTRACTS)
def test_each_contract_has_a_main_law(name):
    assert any(law.main for law in find_contract(name).laws)
