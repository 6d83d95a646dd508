"""The commands: how subjects are named, what bad input gets, and the exit codes."""

import pytest

from feedcheck.suites import CONTRACTS
from feedcheck.suites.resume import contract


def test_a_correct_loader_passes_with_one_result_for_each_law(project):
    run = project.certify("Loader", law=None)
    assert run.code == 0, run
    assert run.report["format"] == 1
    assert len(run.report["results"]) == len(contract.laws)
    assert {law for law, status in run.statuses.items() if status != "pass"} == {
        "epochs",
        "torch-save",
        "dcp",
    }
    assert {"python", "feedcheck", "hypothesis"} <= run.report["versions"].keys()
    assert "json=auto" in run.output


def test_one_fault_is_one_failure_that_reads_whole(project):
    run = project.certify("Skips", law=None)
    assert run.code == 1
    assert [law for law, status in run.statuses.items() if status != "skipped"] == ["exact"]
    assert run.results["resume.process"]["reason"] == "blocked by resume.exact"
    (case,) = project.cases
    assert (
        f"""
FAIL resume.exact  loaders.py:Skips                                                    lost 1 record
  Expected: A state saved at any cut and loaded into a fresh pipeline yields exactly the rest.
  Case: records=[1, 2]
    save after 1 element, load the state into a new pipeline
  uninterrupted  1 2 (end)
                   ^ record 2 is lost
  first run      1 | saved
  restarted        (end)
  To run this case again: feedcheck replay .feedcheck/cases/{case.name}
"""
        in run.output
    )


def test_a_law_that_is_named_runs_although_its_prerequisite_fails(project):
    run = project.certify("Skips", "--law", "resume.json")
    assert run.statuses == {"exact": "fail", "json": "fail"}


def test_a_run_that_judges_nothing_is_not_green(project):
    run = project.certify("Loader", law="epochs")
    assert (run.code, run.result["status"]) == (2, "skipped")
    assert "No law was judged" in run.output


def test_a_failure_outranks_an_error(project):
    run = project.certify("Skips", "loaders.py:Nothing")
    assert run.code == 1
    assert [each["status"] for each in run.report["results"]] == ["fail", "error"]


def test_subjects_are_found_wherever_they_live(project):
    source = (project.folder / "loaders.py").read_text()
    project.write("a b/helper.py", source)
    project.write("a b/my-loader.py", "from helper import Loader as make")
    project.write("other/helper.py", source.replace("class Skips", "class Mine"))
    project.write("other/random.py", "from helper import Mine as make")
    project.write("package/__init__.py", "")
    project.write("package/base.py", source)
    project.write(
        "package/wrapped.py",
        """
        import functools
        from .base import Loader

        def sized(records, size: int):
            return Loader(records[:size])

        class Holder:
            make = functools.partial(sized, size=5)
        """,
    )
    expected = {
        "a b/my-loader.py:make": "pass",
        "other/random.py:make": "fail",
        f"{project.folder}/loaders.py:Loader": "pass",
        "package/wrapped.py:Holder.make": "pass",
        "package.wrapped:Holder.make": "pass",
    }
    run = project.run(
        "certify", "resume", *expected, "--law", "resume.process", "--profile", "quick"
    )
    assert {each["subject"]: each["status"] for each in run.report["results"]} == expected, run


def test_the_command_never_imports_the_subject_itself(project):
    project.loaders("import os\nopen('pids', 'a').write(f'{os.getpid()} ')")
    process = project.start(
        "certify", "resume", "loaders.py:Loader", "--law", "resume.json", "--law", "resume.peek"
    )
    process.communicate()
    (importer,) = (project.folder / "pids").read_text().split()  # and its child is reused
    assert int(importer) != process.pid


BROKEN = """
def no_protocol(records):
    return list(records)

def half_protocol(records):
    return type("Half", (list,), {"state_dict": lambda self: {}})(records)

def refuses_all(records):
    raise ValueError("never")

def cannot_build(records):
    return 1 / 0

def yields_nothing(records):
    return Loader([])

def any_size(records, workers: int):
    return Loader(records)

def misnamed(data):
    return Loader(data)

def lazy_import(records):
    import no_such_module

class Opaque(Loader):
    def element(self, record):
        return {"meta": {"stream": (n for n in [record])}}

source = iter([1, 2, 3])

def shares_a_source():
    return Loader(list(source))

one = Loader([1, 2])

def same_object():
    return one
"""


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("certify resum loaders.py:Loader", "Did you mean 'resume'?"),
        ("certify resume loader.py:Loader", "Did you mean 'loaders.py'?"),
        ("certify resume nowhere/loaders.py:Loader", "does not exist"),
        ("certify resume loaders.py:Loadr", "Did you mean 'Loader'?"),
        ("certify resume loaders.py", "Write path.py:name"),
        ("certify resume", "resume needs a subject"),
        ("certify loaders.py:Loader", "name the contract first"),
        ("certify resume loaders.py:shares_a_source", "share a used-up iterator"),
        ("certify", "nothing to certify"),
        ("certify resume no_such_module:make", "No module named 'no_such_module'"),
        ("certify resume raises.py:make", "raises.py:2 in <module>"),
        ("certify resume exits.py:make", "SystemExit"),
        ("certify resume syntax.py:make", "SyntaxError"),
        ("certify resume loaders.py:Loader --law json", "Did you mean 'resume.json'?"),
        ("certify resume loaders.py:Loader --set jsn=off", "Did you mean 'json'?"),
        ("certify resume loaders.py:Loader --set json=maybe", "auto | off | required"),
        ("certify resume loaders.py:Loader --set json", "OPTION=VALUE"),
        ("certify resume loaders.py:Loader --set tolerance=nan", "a number from 0 to 1"),
        ("certify resume loaders.py:Loader --profile fast", "quick, default, thorough"),
        ("certify resume loaders.py:Loader --seed x", "a whole number or 'random'"),
        ("certify resume loaders.py:Loader --jobs 0", "above zero"),
        ("certify resume loaders.py:Loader --json loaders.py/report.json", "cannot be written"),
        ("certify resume loaders.py:Loader --html .", "it is a folder"),
        ("certify resume loaders.py:no_protocol", "cannot save and load its state"),
        ("certify resume loaders.py:half_protocol", "may be meant for checkpoints: state_dict"),
        ("certify resume loaders.py:refuses_all", "the factory refused: ValueError: never"),
        ("certify resume loaders.py:cannot_build", "ZeroDivisionError"),
        ("certify resume loaders.py:yields_nothing", "the stream has 0 elements"),
        ("certify resume loaders.py:any_size", "parameter 'workers' cannot be drawn"),
        ("certify resume loaders.py:misnamed", "takes the records, name it `records`"),
        ("certify resume loaders.py:lazy_import", "install what provides it"),
        ("certify resume loaders.py:Opaque", "--set ignore=meta.stream"),
        ("certify resume loaders.py:one", "not a factory"),
        ("certify resume loaders.py:same_object", "one object twice"),
        ("certify count loaders.py:Loader", "--set counter=NAME"),
        ("certify count loaders.py:same_object", "callable as make(items)"),
        ("certify deshard loaders.py:same_object", "callable as fn(tree)"),
        ("certify partition loaders.py:Loader", "--set runtime=torch"),
        ("survey resum", "Did you mean 'resume'?"),
        ("laws resum", "Did you mean 'resume'?"),
        ("replay missing.json", "cannot read missing.json"),
        ("reproduce grain-1434", "Did you mean 'grain-1433'?"),
    ],
)
def test_bad_input_is_named_with_its_fix(project, arguments, words):
    project.loaders(BROKEN)
    project.write("raises.py", "\nraise RuntimeError('no')")
    project.write("exits.py", "raise SystemExit(0)")
    project.write("syntax.py", "def (")
    run = project.run(*arguments.split())
    assert run.code == 2, run
    assert words in run.output, run
    assert "Traceback" not in run.output
    assert "feedcheck/core" not in run.output


def test_laws_lists_every_contract_without_importing_a_framework(project):
    run = project.python("-X", "importtime", "-m", "feedcheck", "laws")
    assert all(f"\n{name}: " in "\n" + run.stdout for name in CONTRACTS)
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert not imported & {"numpy", "torch", "jax", "tensorflow", "grain"}


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_and_version_need_none_of_the_engine(project, flag):
    run = project.python("-X", "importtime", "-m", "feedcheck", flag)
    assert run.returncode == 0
    assert "feedcheck" in run.stdout
    assert "hypothesis" not in run.stderr


@pytest.mark.parametrize(
    ("subject", "statuses"),
    [
        ("batches", {"whole": "pass", "full": "pass"}),
        ("full_batches_only", {"whole": "fail", "full": "skipped"}),
        ("singles", {"whole": "pass", "full": "fail"}),
    ],
)
def test_a_contract_from_outside_the_package_runs(project, checkout, subject, statuses):
    file = checkout / "examples" / "batching_contract.py"
    assert project.run("certify", f"{file}:contract", f"{file}:{subject}").statuses == statuses
    replays = [project.run("replay", case).code for case in project.cases]
    assert replays == ([] if subject == "batches" else [1])


def test_generated_cases_run_although_time_ends_while_a_boundary_case_is_chosen(project):
    code = """
        from hypothesis import strategies as st
        from feedcheck.core import Cases, Contract, Violation, law
        from feedcheck.core.calls import OutOfTime

        def boundary(subject):
            yield 1
            raise OutOfTime

        @law("own.small", Cases(lambda _: st.just(2), boundary, required=lambda _: [0]))
        def small(subject, case):
            if case == 2:
                raise Violation("changed", "too large")

        contract = Contract("own", "", [small])
    """
    project.write("own.py", code)
    result = project.run("certify", "own.py:contract", "builtins:len").result
    assert (result["status"], result["case"]) == ("fail", 2)


def test_any_contract_with_a_command_subject_takes_a_command(project):
    code = """
        from hypothesis import strategies as st
        from msgspec import Struct
        from feedcheck.core import Cases, Contract, Violation, law

        class Options(Struct, frozen=True):
            command: tuple[str, ...] = ()

        @law("own.words", Cases(lambda _: st.just(0)))
        def words(subject, case):
            raise Violation("changed", "+".join(subject.options.command))

        contract = Contract("own", "", [words], options=Options, command_subject="builtins:len")
    """
    project.write("own.py", code)
    done = project.feedcheck("certify", "own.py:contract", "--", "python", "-u", "train.py")
    assert done.returncode == 1 and "python+-u+train.py" in done.stdout
    for before, words in (
        (["resume"], "resume cannot test a command"),
        (["-v"], "name the contract"),
    ):
        done = project.feedcheck("certify", *before, "--", "python", "train.py")
        assert done.returncode == 2 and words in done.stderr


@pytest.mark.needs("grain")
def test_the_live_grain_bug_is_found_shrunk_and_replayed(project, checkout):
    subject = f"{checkout}/examples/grain_packing.py:make_packer"
    laws = ["--law", "resume.exact", "--law", "resume.json"]
    run = project.run("certify", "resume", subject, *laws, "--profile", "quick")
    assert run.statuses == {"exact": "pass", "json": "fail"}
    assert len(run.results["resume.json"]["case"]["records"]) <= 2
    assert "JSON changed the state:" in run.output
    assert "(-1, -1) -> [-1, -1]" in run.output
    assert project.run("replay", *project.cases).code == 1
