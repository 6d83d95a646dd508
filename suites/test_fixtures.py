"""Runs the laws on every reference, correct subject, mutant and bundled adapter."""

from dataclasses import replace

import msgspec
import pytest

from feedcheck.core.addresses import Address
from feedcheck.core.known_failures import CaseSummary, matching
from feedcheck.fixtures import fixtures
from feedcheck.fixtures.regressions import catalogue
from feedcheck.fixtures.survey import known_in
from feedcheck.releases.faults import catalogued
from feedcheck.reports.terminal import explanation
from feedcheck.runner.settings import find_contract, request
from feedcheck.suites import CONTRACTS
from feedcheck.toolkit.frameworks import installed_version


def marks(entry, slow=False):
    # Subjects of one module run in a row, in the children that have already imported it.
    together = pytest.mark.xdist_group(Address.parse(entry.subject).place)
    found = [together, pytest.mark.needs(*entry.needs)]
    return [*found, pytest.mark.slow] if slow else found


# Each of these subjects takes most of a minute. CI still runs their catalogued bugs.
SLOW = {
    "accelerate_shards:padding",
    "correct.deliver:as_py_dataset",
    "correct.deliver:single_pass",
    "correct.deshard:to_host",
    "correct.exhaust:OwnOptional",
    "correct.partition:asks_tensorflow",
    "datasets_shards:pipelines",
    "deshard:local_results",
    "exhaust:get_next_as_optional",
    "grain_epochs:shuffles",
    "grain_mixers:mixed",
    "hf_epochs:workers",
    "hf_mixers:streams",
    "hf_mixers:tables",
    "hf_mixers:workers",
    "lightning_jobs:train",
    "lightning_workers:seeded_workers",
    "litdata_loaders:shards",
    "litdata_mixers:by_size",
    "litdata_mixers:weighted",
    "reference.deliver:Adapter",
    "reference.deshard:first_tensorflow_replica",
    "tf_epochs:pipelines",
    "tf_shards:pipelines",
    "webdataset_tars:pipelines",
    "webdataset_tars:shards",
}


def each(group, slow=SLOW):
    return [
        pytest.param(
            contract,
            one,
            id=f"{contract}-{one.name}",
            marks=marks(one, one.slow or one.name in slow),
        )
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


def skips_in(results):
    """Return the reason for each skipped law, apart from opt-in laws."""
    return {
        law: result.reason
        for law, result in results.items()
        if result.status == "skipped" and result.skip_cause != "opt-in"
    }


# CI runs all laws on first_replica in the test of adapters, so it need not run them here too.
@pytest.mark.parametrize(
    ("contract", "fixture"), each("correct", SLOW | {"reference.deshard:first_replica"})
)
def test_a_correct_subject_fails_no_law(judge, pytestconfig, seeds, contract, fixture):
    is_full = pytestconfig.getoption("--slow") or len(seeds) > 1
    least = "required" if fixture.needs or contract == "job" else "brief"
    asked = {"options": fixture.options, "profile": None if is_full else least}
    for seed in seeds:
        results = judge(contract, fixture.subject, seed=seed, **asked)
        assert_conforms(results)
        skipped = skips_in(results)
        # Whether tensorflow.gpu-details is skipped depends on whether the machine has a GPU.
        assert {*skipped} ^ {*fixture.skips} <= {"tensorflow.gpu-details"}, skipped


@pytest.mark.parametrize(("contract", "fixture"), each("mutants"))
def test_a_mutant_is_caught_by_its_own_laws(judge, seeds, contract, fixture):
    assert fixture.caught_by
    assert fixture.kind
    for seed in seeds:
        for result in judge.mutant(contract, fixture, seed).values():
            assert result.status == "fail", f"seed {seed}: {result.law}: {result.reason}"
            shown = "\n".join(explanation(result))
            assert result.violation.kind == fixture.kind, shown
            if isinstance(result.case, dict):
                assert len(result.case.get("records") or ()) <= fixture.records_needed, shown


# Only the cases that follow the required ones are long enough to show these faults.
BEYOND_THE_REQUIRED_CASES = {"StepInSixteenBits", "segments_in_six_bits"}


@pytest.mark.parametrize(
    ("contract", "fixture"),
    [
        pytest.param(contract, one, id=f"{contract}-{one.name}", marks=marks(one))
        for contract in ("resume", "partition", "count", "epoch", "pack")
        for one in fixtures("mutants", contract)
        if not one.needs
    ],
)
def test_the_required_cases_alone_catch_a_mutant(judge, contract, fixture):
    needs_more = fixture.subject.partition(":")[2] in BEYOND_THE_REQUIRED_CASES
    for result in judge.mutant(contract, fixture).values():
        # A result is complete if the law held on all of its required cases.
        assert (result.status, result.complete) == ("fail", needs_more)


def each_option(group):
    return [
        pytest.param(
            contract, one, name, id=f"{contract}-{one.name}-{name}", marks=marks(one, slow=True)
        )
        for contract in CONTRACTS
        for one in fixtures(group, contract)
        for name in one.options
        if not turns_a_law_on(contract, one, name)
        # The option `backends` only chooses which of Keras's backends are imported.
        if name != "backends"
    ]


def turns_a_law_on(contract, fixture, name):
    def opt_in_laws(options):
        wanted = request(contract, fixture.subject, options=options)
        return [
            law
            for law in wanted.laws
            if law.off(msgspec.convert(wanted.options, wanted.contract.options))
        ]

    return opt_in_laws(fixture.options) != opt_in_laws(without(fixture.options, name))


def without(options, name):
    return {other: value for other, value in options.items() if other != name}


@pytest.mark.parametrize(("contract", "fixture", "name"), each_option("mutants"))
def test_a_mutant_sets_only_options_that_its_fault_is_about(judge, contract, fixture, name):
    asked = {"laws": fixture.caught_by, "options": without(fixture.options, name)}
    results = judge(contract, fixture.subject, profile="required", **asked).values()
    if not all(each.violation and each.violation.kind == fixture.kind for each in results):
        return
    # The mutant fails without the option too, so some correct subject must need that option.
    for correct in fixtures("correct", contract):
        if correct.options.get(name) == fixture.options[name]:
            asked["options"] = without(correct.options, name)
            results = judge(contract, correct.subject, profile="required", **asked).values()
            if any(each.status in ("fail", "error") for each in results):
                return
    pytest.fail(f"it is caught without option {name}, and no correct subject needs that option")


@pytest.mark.parametrize(("contract", "fixture", "name"), each_option("correct"))
def test_a_correct_subject_sets_only_options_that_it_is_about(judge, contract, fixture, name):
    # An option that a mutant needs makes a law stricter, so a correct subject must meet it too.
    if all(m.options.get(name) != fixture.options[name] for m in fixtures("mutants", contract)):
        options = without(fixture.options, name)
        results = judge(contract, fixture.subject, options=options, profile="required")
        conforms = all(each.status not in ("fail", "error") for each in results.values())
        assert not conforms or sorted(skips_in(results)) != sorted(fixture.skips)


# In CI, an adapter of one of these contracts gets the first law and every nth of the others.
STRIDES = {"resume": 5, "partition": 4, "epoch": 3}
# In CI, these adapters get only the listed laws. `tox -e survey` and --slow run all of them.
SAMPLED = {
    "hf_datasets:workers": ["resume.pickle"],
    "torchdata_loader:workers": ["resume.pickle"],
    "torch_shards:workers": ["partition.disjoint"],
    "torch_epochs:workers": ["epoch.noise"],
    "hf_epochs:workers": ["epoch.reshuffle"],
    "litdata_loaders:elastic": ["partition.rescale"],
    "litdata_loaders:dropping": ["partition.cover", "partition.balance"],
    "reference.job:train": ["job.epochs", "job.chain"],
    "deliver:keras_adapter": ["deliver.num-batches"],
    "tf_data:pipelines": ["resume.pickle", "resume.chain"],
    "deshard:flax_unreplicate": ["deshard.structure", "deshard.scalar"],
    "hf_packers:splitting": ["pack.tokens", "pack.positions"],
    "hf_packers:truncating": ["pack.tokens", "pack.labels"],
}


def sampled_laws(contract, fixture):
    """Return the laws that CI runs on an adapter, or () for all. Adapters get different samples."""
    if fixture.name in SAMPLED or not fixture.needs or contract not in STRIDES:
        return SAMPLED.get(fixture.name, ())
    wanted = request(contract, fixture.subject, options=fixture.options)
    options = msgspec.convert(wanted.options, wanted.contract.options)
    first, *others = (law.id for law in wanted.laws if not law.off(options))
    start = fixtures("adapters", contract).index(fixture) % STRIDES[contract]
    return [first, *others[start :: STRIDES[contract]]]


@pytest.mark.parametrize(("contract", "fixture"), each("adapters"))
def test_an_adapter_has_only_catalogued_bugs(judge, pytestconfig, contract, fixture):
    asked = {"options": fixture.options, "known": known_in(fixture, contract)}
    asked["laws"] = () if pytestconfig.getoption("--slow") else sampled_laws(contract, fixture)
    assert_conforms(judge(contract, fixture.subject, profile="required", **asked))


def is_slow(entry):
    """Tell whether an entry is slow: a run imports its trainer, and a hang waits for a timeout."""
    is_one_of_a_kind = entry.id in ("lightning-empty-epoch", "accelerate-padded-ranks")
    return entry.kind == "hung" or (entry.contract in ("job", "reduce") and not is_one_of_a_kind)


@pytest.mark.parametrize(
    "entry",
    [pytest.param(e, id=id, marks=marks(e, is_slow(e))) for id, e in catalogue().items()],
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
        asked = replace(catalogued(entry).request, known=entry.as_known())
        assert (
            entry.race or entry.kind == "hung" or judge.request(asked)[entry.law].status != "fail"
        )


@pytest.mark.parametrize("entry", catalogue().values(), ids=catalogue())
def test_an_entry_excuses_no_other_kind_of_violation_on_its_own_case(entry):
    case = CaseSummary(entry.case_data, [])
    for kind, exception in (("raised", "ZeroDivisionError"), ("crashed", ""), ("global-rng", "")):
        assert not matching(entry.as_known(), entry.law, kind, exception, case)
    assert not any(known.when or known.kind == "any" for known in entry.as_known())


@pytest.mark.parametrize(
    ("steps", "is_excused"),
    [
        (["distributed-sampler", "batch-drop"], True),
        (["distributed-sampler", "batch"], False),
        (["iterable", "batch-drop"], False),
    ],
)
def test_a_kind_that_needs_a_further_step_is_excused_only_with_all_steps(steps, is_excused):
    case = CaseSummary({"params": {"pipeline": [{"step": step} for step in steps]}}, [])
    known = catalogue()["torchdata-1513"].as_known()
    assert bool(matching(known, "resume.epochs", "changed", "", case)) == is_excused


# Planting a fault behind these adapters starts TensorFlow or JAX again, so it needs --slow.
HEAVY = {
    "deliver:keras_adapter",
    "deshard:flax_unreplicate",
    "detect:keras_grain",
    "detect:keras_torch",
    "tf_data:pipelines",
}
PLANTED = """
import functools, itertools
from feedcheck.core.addresses import load
from feedcheck.fixtures.mutants.count import ResetsOnlyWhenFinished
from feedcheck.toolkit.grammar import GeneratedFactory

adapter, builds = load({address!r}), itertools.count()

class resume(GeneratedFactory):
    def __call__(self, records, **given):
        start = next(builds) % (len(records) or 1)
        return adapter(records=records[start:] + records[:start], **given)

class partition(GeneratedFactory):
    def __call__(self, records, **given):
        loader = adapter(records=records, **given | dict.fromkeys(given.keys() & ["rank"], 0))
        # The laws about states never compare one rank with another.
        return Raises(loader) if {about_states} else loader

class epoch(GeneratedFactory):
    def __call__(self, records, **given):
        return Raises(adapter(records=records, **given))

class Raises:
    def __init__(self, loader):
        self.loader = loader

    def __getattr__(self, name):
        return getattr(self.loader, name)

    def __len__(self):
        return len(self.loader)

    def __iter__(self):
        raise ZeroDivisionError

def raises(*arguments, **named):
    adapter(*arguments, **named)
    raise ZeroDivisionError

class count(GeneratedFactory):
    def __call__(self, **given):
        return ResetsOnlyWhenFinished(adapter(**given))

def job(records, folder, **settings):
    wrong = records[1:] if {is_order_free} else records[::-1]
    adapter(wrong if any(folder.iterdir()) else records, folder, **settings)

if "{contract}" == "job":
    subject = functools.wraps(adapter)(job)
elif isinstance(adapter, GeneratedFactory):
    subject = {contract}(adapter.grammar, adapter.given)
else:
    subject = raises
"""


@pytest.mark.parametrize(
    ("contract", "fixture"),
    [one for one in each("adapters", SLOW | HEAVY) if known_in(one.values[1], one.values[0])],
)
def test_a_fault_that_is_planted_behind_an_adapter_is_not_absorbed(
    judge, tmp_path, contract, fixture
):
    known = known_in(fixture, contract)
    # Test the laws whose known failures match any parameters, or else the first law that has one.
    laws = {each.law for each in known if not (each.where or {}).get("params")} or {known[0].law}
    laws -= {"deshard.no-fragment"}  # A subject that raises satisfies this law.
    laws -= {"deliver.fit", "deliver.evaluate", "deliver.predict"}  # These laws bypass the subject.
    about_states = not laws.isdisjoint(["partition.resume", "partition.rescale"])
    facts = {"about_states": about_states, "is_order_free": fixture.options.get("order") == "any"}
    code = PLANTED.format(address=fixture.subject, contract=contract, **facts)
    (tmp_path / "planted.py").write_text(code)
    asked = {
        "options": fixture.options,
        "known": known,
        "laws": sorted(laws),
        "profile": "required",
    }
    results = judge(contract, f"{tmp_path}/planted.py:subject", **asked)
    assert {law: result.status for law, result in results.items()} == dict.fromkeys(laws, "fail")


@pytest.mark.parametrize("contract", CONTRACTS)
def test_every_law_has_a_mutant(contract):
    caught = {law for fixture in fixtures("mutants", contract) for law in fixture.caught_by}
    laws = {law.id for law in find_contract(contract).laws}
    assert caught == laws, f"list a mutant for each in FIXTURES of fixtures/mutants/{contract}.py"
