"""The catalogue and the scoreboard call a failure a bug only if it breaks a promise."""

import pytest

from feedcheck.fixtures import fixtures, scoreboard
from feedcheck.fixtures.regressions import catalogue, read_entry
from feedcheck.runner.settings import find_contract
from feedcheck.suites import CONTRACTS

PROMISES = {
    "own": {"package": "ours", "says": "It resumes.", "place": "the README"},
    "other": {"package": "theirs", "says": "It resumes.", "place": "the README"},
    "nowhere": {"package": "ours", "says": "It resumes.", "place": " "},
}
ENTRY = {
    "summary": "A resume loses a record.",
    "trigger": "a shuffle",
    "subject": "loaders:make",
    "law": "resume.exact",
    "case": "{}",
    "kind": "lost",
    "package": "ours",
    "bad": ["1.0"],
}


def test_an_entry_is_a_bug_only_with_a_promise():
    assert read_entry("a", ENTRY | {"promise": "own"}, PROMISES).is_bug
    assert not read_entry("a", ENTRY | {"not_promised": "The docs warn of it."}, PROMISES).is_bug


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "give either the `promise`"),
        ({"not_promised": " "}, "give either the `promise`"),
        ({"promise": "own", "not_promised": "The docs warn of it."}, "give either the `promise`"),
        ({"promise": "unknown"}, r"no table \[promises.unknown\]"),
        ({"promise": "other"}, "ours cannot break a promise of theirs"),
        ({"promise": "nowhere"}, "the `place`"),
        ({"promise": "own", "trigger": ""}, "give the `trigger`"),
    ],
)
def test_an_entry_that_does_not_settle_its_promise_is_refused(fields, message):
    with pytest.raises(ValueError, match=f"catalogue entry a: .*{message}"):
        read_entry("a", ENTRY | fields, PROMISES)


def test_entries_with_one_cause_name_one_library():
    for entry in catalogue().values():
        cause = catalogue()[entry.cause]
        assert (cause.package, cause.same_as) == (entry.package, "")


LAWS = {"resume": ["resume.exact", "resume.chain", "resume.dcp"], "epoch": ["epoch.once"]}


def row(library, version, **results):
    """Return the first table's row for a library that has one surveyed adapter, by question."""
    adapter = scoreboard.Surveyed(
        contract="resume",
        adapter="a",
        library=library,
        version=version,
        profile="quick",
        seed=0,
        **results,
    )
    page = scoreboard.page(scoreboard.Survey(python="3.11", laws=LAWS, adapters=[adapter]))
    table = page.partition("## Loaders\n\n")[2].splitlines()
    heading, cells = ([cell.strip() for cell in table[n].split("|")[2:-1]] for n in (0, 2))
    return dict(zip(heading, cells, strict=True))


def test_a_cell_is_crossed_only_for_the_librarys_own_broken_promise():
    cells = row(
        "lhotse",
        "1.33.0",
        passed=["resume.exact"],
        met={"resume.chain": ["torchdata-second-resume"]},
    )
    assert cells["Survives a restart"] == "✅"
    assert cells["Survives a second restart"].startswith("bug of torchdata: [")
    # The survey did not meet this entry, and the page shows it all the same.
    assert cells["State survives DCP"] == "not promised: [DCP](catalogue.md#lhotse-dcp)"
    assert cells["Has complete, shuffled epochs"] == ""
    own = row("torchdata", "0.11.0", met={"resume.chain": ["torchdata-second-resume"]})
    assert own["Survives a second restart"].startswith("❌ [")


def test_a_failure_that_needs_no_restart_is_not_held_against_restarts():
    cells = row("datasets", "5.2.0", met={"resume.exact": ["datasets-filter-twice"]})
    assert "datasets-filter-twice" not in cells["Survives a restart"]
    assert "datasets-filter-twice" in cells["Has complete, shuffled epochs"]


@pytest.mark.parametrize("contract", CONTRACTS)
def test_every_law_on_the_page_answers_a_question_of_its_first_tables(contract):
    questions = [scoreboard.LOADER_QUESTIONS, scoreboard.TRAINER_QUESTIONS]
    on_page = any(each.library for each in fixtures("adapters", contract))
    for law in find_contract(contract).laws:
        answered = [each for each in questions if scoreboard.question_of(law.id, each)]
        assert len(answered) == 1 or not on_page, law.id
