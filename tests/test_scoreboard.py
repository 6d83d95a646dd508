"""The catalogue and the scoreboard call a failure a bug only if it breaks a promise."""

import pytest

from feedcheck.fixtures.regressions import catalogue, read_entry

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
