"""`feedcheck report`, and the hints on a failure."""

import json

import pytest

from feedcheck.core.exceptions import Evidence
from feedcheck.releases.hints import add_hints
from feedcheck.runner.results import Report, Result
from feedcheck.runner.saved_reports import merged


def report(*statuses, **fields):
    results = [Result(subject="s", law=f"resume.{n}", status=s) for n, s in enumerate(statuses)]
    return Report(results=results, seed=0, profile="quick", **fields)


@pytest.mark.parametrize(
    ("one", "other", "kept"),
    [
        ("pass", "fail", "fail"),
        ("pass", "error", "error"),
        ("pass", "known", "known"),
        ("error", "fail", "fail"),
        ("skipped", "pass", "skipped"),
    ],
)
def test_the_worse_result_is_kept(one, other, kept):
    for pair in ((one, other), (other, one)):
        assert [each.status for each in merged([*map(report, pair)]).results] == [kept]


def test_an_adapter_that_one_survey_could_not_run_keeps_the_results_of_another():
    surveys = [report(*each, survey=True) for each in (["skipped"] * 2, ["pass", "known"])]
    assert [each.status for each in merged(surveys).results] == ["pass", "known"]


def test_an_interrupted_part_is_not_hidden():
    assert merged([report("pass"), report("pass", interrupted=True)]).exit_code == 2


def test_reports_merge_into_any_form(project, checkout):
    project.certify("Loader", "--json", "a.json")
    forms = [word for form in ("html", "junit", "markdown") for word in (f"--{form}", form)]
    assert project.run("report", "a.json", "a.json").code == 0
    old = checkout / "tests/released/report.json"
    run = project.run("report", "a.json", old, *forms)
    assert run.code == 1, run
    assert len(run.report["results"]) > len(json.loads(old.read_text())["results"]) - 1
    assert all("loaders.py:Loader" in (project.folder / form).read_text() for form in forms[1::2])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("[]", "is not a report"),
        ('{"case": 1}', "It is a saved case"),
        ('{"results": [1]}', "not a valid report"),
        ('{"results": [], "format": 2}', "Upgrade it"),
        ('{"results": [', "not complete, valid JSON"),
    ],
)
def test_what_is_not_a_report_is_refused(project, content, words):
    project.write("a.json", content)
    run = project.run("report", "a.json")
    assert (run.code, words in run.output, run.report) == (2, True, None), run


def test_an_input_is_never_overwritten(project):
    path = project.write("a.json", "{}")
    assert "would overwrite" in project.run("report", "a.json", "--html", "a.json").output
    assert path.read_text() == "{}"


@pytest.mark.parametrize(
    ("versions", "kind", "words"),
    [
        ({"grain": "0.2.18"}, "lost", ["grain-1343", "grain/pull/1343", "Fixed in grain 0.2.19"]),
        ({"grain": "0.2.19"}, "lost", ["grain-window-shuffle-map", "No release is known"]),
        ({"grain": "0.2.18"}, "hung", []),
        ({"grain": "a local build"}, "lost", []),
        ({}, "lost", []),
    ],
)
def test_a_hint_needs_the_library_the_release_and_the_kind(versions, kind, words):
    asked = {"violation": Evidence(kind, ""), "versions": versions, "case": {}}
    result = Result(subject="s", law="partition.cover", status="fail", **asked)
    add_hints([result], [])
    assert all(word in "".join(result.hints) for word in words)
    assert bool(result.hints) == bool(words)


@pytest.mark.needs("grain")
def test_a_failure_with_a_hint_stays_a_failure(project, checkout):
    subject = f"{checkout}/examples/grain_packing.py:make_packer"
    run = project.run("certify", "resume", subject, "--law", "resume.json")
    assert run.code == 1
    assert "grain-1433" in run.result["hints"][0] and "This may be grain-1433" in run.output


@pytest.mark.parametrize(
    ("start", "entry", "megabytes", "words"),
    [
        ('{"results":[', "{},", 60, "5,000,000 keys and values"),
        ('{"results":[', '"",', 60, "5,000,000 keys and values"),
        ('{"results":[', '{"subject":"s","law":"l","status":"pass"},', 3, "50,000 results"),
    ],
)
def test_a_report_of_countless_small_entries_is_refused_within_a_cap_on_memory(
    project, start, entry, megabytes, words
):
    project.write("large.json", start + entry * ((megabytes << 20) // len(entry)) + "{}]}")
    capped = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (1500 << 20,) * 2);"
        "from feedcheck.cli import main; sys.exit(main(['report', 'large.json']))"
    )
    done = project.python("-c", capped)
    assert done.returncode == 2 and words in done.stderr and "Traceback" not in done.stderr
