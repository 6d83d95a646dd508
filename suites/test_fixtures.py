"""Every law, on every reference, correct subject, mutant and bundled adapter."""

import pytest

from feedcheck.core.addresses import Address
from feedcheck.fixtures import fixtures
from feedcheck.fixtures.regressions import catalogue
from feedcheck.fixtures.survey import known_in
from feedcheck.releases.faults import catalogued
from feedcheck.reports.terminal import explanation
from feedcheck.runner.settings import find_contract
from feedcheck.suites import CONTRACTS
from feedcheck.toolkit.frameworks import installed_version


def marks(entry, slow=False):
    # Subjects of one module run in a row, in the children that have already imported it.
    together = pytest.mark.xdist_group(Address.parse(entry.subject).place)
    return [together, pytest.mark.needs(*entry.needs), *[pytest.mark.slow] * slow]


def each(group):
    return [
        pytest.param(contract, one, id=f"{contract}-{one.name}", marks=marks(one, one.slow))
        for contract in CONTRACTS
        for one in fixtures(group, contract)
    ]


@pytest.fixture
def seeds(pytestconfig):
    return range(pytestconfig.getoption("--seeds"))


def assert_conforms(results):
    problems = [result for result in results.values() if result.status in ("fail", "error")]
    assert not problems, "\n".join(line for each in problems for line in explanation(each))
    assert any(result.status in ("pass", "known") for result in results.values())


@pytest.mark.parametrize(("contract", "fixture"), each("correct"))
def test_a_correct_subject_fails_no_law(judge, seeds, contract, fixture):
    for seed in seeds:
        assert_conforms(judge(contract, fixture.subject, options=fixture.options, seed=seed))


@pytest.mark.parametrize(("contract", "fixture"), each("mutants"))
def test_a_mutant_is_caught_by_its_own_laws(judge, seeds, contract, fixture):
    assert fixture.caught_by
    for seed in seeds:
        asked = {"laws": fixture.caught_by, "options": fixture.options}
        for result in judge(
            contract, fixture.subject, seed=seed, profile="default", **asked
        ).values():
            assert result.status == "fail", f"seed {seed}: {result.law}: {result.reason}"
            shown = "\n".join(explanation(result))
            assert fixture.kind in (None, result.violation.kind), shown
            if isinstance(result.case, dict):
                assert len(result.case.get("records") or ()) <= fixture.records_needed, shown


@pytest.mark.parametrize(("contract", "fixture"), each("adapters"))
def test_an_adapter_has_only_catalogued_bugs(judge, contract, fixture):
    asked = {"options": fixture.options, "known": known_in(fixture, contract)}
    assert_conforms(judge(contract, fixture.subject, profile="required", **asked))


@pytest.mark.parametrize(
    "entry", [pytest.param(entry, id=id, marks=marks(entry)) for id, entry in catalogue().items()]
)
def test_a_regression_shows_exactly_on_the_releases_that_have_it(judge, entry):
    # The catalogued hangs are races, which a single try can miss.
    for _ in range(10 if entry.kind == "hung" else 1):
        result = judge.request(catalogued(entry).request)[entry.law]
        if result.status != "pass":
            break
    if entry.package and not entry.affects(installed_version(entry.package)):
        assert result.status == "pass", result.reason or "\n".join(explanation(result))
    else:
        assert result.status == "fail", result.reason
        assert (result.violation.kind, result.violation.exception) == (entry.kind, entry.exception)
        assert entry.as_known()[0].covers(result.description)


@pytest.mark.parametrize("contract", CONTRACTS)
def test_every_law_has_a_mutant(contract):
    caught = {law for fixture in fixtures("mutants", contract) for law in fixture.caught_by}
    assert caught == {law.id for law in find_contract(contract).laws}
