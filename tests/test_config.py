"""`[tool.feedcheck]`, and known failures."""

import pytest

CONFIG = """
[tool.feedcheck]
profile = "quick"
seed = 7

[[tool.feedcheck.subjects]]
contract = "resume"
subject = "loaders.py:Subject"
laws = ["resume.exact"]
options = { json = "required" }
"""
KNOWN = 'known = [{ law = "resume.exact", kind = "lost", reason = "waiting for the fix" }]\n'


@pytest.fixture
def configured(project):
    project.loaders("Subject = Loader")
    project.write("pyproject.toml", CONFIG)
    return project


def test_a_bare_certify_runs_the_config_from_any_folder_below(configured):
    configured.loaders("Subject = Skips")
    run = configured.run("certify", cwd=configured.write("deep/er/file", "").parent)
    assert run.code == 1
    assert (run.report["seed"], run.report["profile"]) == (7, "quick")
    assert run.result["options"]["json"] == "required"
    assert len(configured.cases) == 1
    assert "replay ../../.feedcheck/cases/" in run.output


def test_flags_override_the_config(configured):
    run = configured.run("certify", "--seed", 3, "--set", "json=off", "--law", "resume.json")
    assert run.report["seed"] == 3
    assert run.result["reason"] == "option json is off"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_gives_the_same(configured, encoding):
    (configured.folder / "pyproject.toml").write_text(CONFIG, encoding, newline="\r\n")
    assert configured.run("certify").statuses == {"exact": "pass"}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("profile =", "profil =", "Did you mean 'profile'?"),
        ("options =", "option =", "Did you mean 'options'?"),
        ("json =", "jsn =", "Did you mean 'json'?"),
        ("seed = 7", "seed = 7.5", "$.seed"),
        ('"required" }', '"requ', "not complete, valid TOML"),
        ("laws =", KNOWN.replace("lost", "lots") + "laws =", "Did you mean 'lost'?"),
        ("laws =", KNOWN.replace("exact", "exakt") + "laws =", "Did you mean 'resume.exact'?"),
        ("laws =", KNOWN.replace("waiting for the fix", " ") + "laws =", "needs a reason"),
        ("laws =", KNOWN.replace("lost", "any") + "laws =", "kind of violation 'any'"),
    ],
)
def test_a_wrong_config_is_refused_with_the_file_and_the_cause(configured, old, new, words):
    configured.write("pyproject.toml", CONFIG.replace(old, new))
    run = configured.run("certify")
    assert run.code == 2
    assert words in run.output, run
    assert "pyproject.toml" in run.output


def test_a_known_failure_counts_as_judged_and_goes_stale_once_fixed(configured):
    configured.write("pyproject.toml", CONFIG + KNOWN)
    configured.loaders("Subject = Skips")
    run = configured.run("certify", "resume", "loaders.py:Subject")
    assert (run.code, run.result["status"], run.result["stale"]) == (0, "known", [])
    assert "waiting for the fix" in run.output
    configured.loaders("Subject = Loader")
    run = configured.run("certify")
    assert (run.code, run.result["status"]) == (0, "pass")
    assert [known["kind"] for known in run.result["stale"]] == ["lost"]
    assert "Stale entry" in run.output


def test_a_known_failure_that_never_showed_is_not_called_stale(configured):
    configured.write("pyproject.toml", CONFIG + KNOWN)
    run = configured.run("certify")
    assert run.result["stale"] == []
    assert "did not show" in run.output


def test_a_known_failure_hides_no_other_kind(configured):
    configured.write("pyproject.toml", CONFIG + KNOWN)
    configured.loaders("""
        class Subject(Skips):
            def set_state(self, state):
                super().set_state(state)
                if state["position"] == 4:
                    self.position -= 1
        """)
    run = configured.run("certify")
    assert (run.code, run.result["violation"]["kind"]) == (1, "repeated")
    assert run.result["known"][0]["violation"]["kind"] == "lost"


def test_a_known_failure_blocks_no_other_law(configured):
    configured.write("pyproject.toml", CONFIG.replace('laws = ["resume.exact"]', "") + KNOWN)
    configured.loaders("""
        class Subject(Skips):
            def set_state(self, state):
                super().set_state({"position": state.pop("position", 0)})
        """)
    run = configured.run("certify")
    others = {law: status for law, status in run.statuses.items() if status != "pass"}
    assert others == {
        "exact": "known",
        "reload": "fail",
        **dict.fromkeys(("epochs", "torch-save", "dcp"), "skipped"),
    }, run
    assert "blocked by the known failure of resume.exact" in run.results["resume.json"]["set_aside"]


def test_a_known_failure_that_shows_only_on_some_runs_fails_no_other_law(configured):
    configured.write("pyproject.toml", CONFIG + KNOWN)
    configured.loaders("""
        loads = []

        class Subject(Loader):
            def set_state(self, state):
                loads.append(state)
                self.position = state["position"] + (len(loads) % 7 == 0)
        """)
    run = configured.run("certify", "--law", "resume.pickle")
    assert (run.code, run.result["status"]) == (0, "pass"), run
    assert "blocked by the known failure of resume.exact" in run.result["set_aside"]


def test_a_module_of_the_project_is_found_from_any_folder_below(configured):
    configured.write("pyproject.toml", CONFIG.replace("loaders.py", "loaders"))
    assert configured.run("certify", cwd=configured.write("deep/file", "").parent).code == 0
