"""The docs agree with the code, and their examples run."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from feedcheck import core, toolkit
from feedcheck.runner.settings import find_contract
from feedcheck.suites import BUNDLED

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    str(page.relative_to(ROOT)): page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
# A command is run if its line ends with its exit code. A block that starts with a name is a file.
COMMAND = re.compile(r"^(.*?) +# exit (\d)$", re.MULTILINE)
FILE = re.compile(r"```\w+\n# (\w+\.(?:py|toml))\n(.*?)```", re.DOTALL)
SLOW = {"docs/trainers.md", "docs/files.md"}
NEEDS = {
    "README.md": ["torchdata"],
    "docs/trainers.md": ["torch"],
    "docs/pretraining.md": ["torch"],
    "docs/files.md": ["litdata"],
    "docs/contracts/epoch.md": ["torch"],
    "docs/contracts/deshard.md": ["jax"],
    "docs/contracts/detect.md": ["keras"],
}


@pytest.mark.parametrize("name", BUNDLED)
def test_a_contracts_page_has_its_laws_word_for_word_and_its_options(name):
    path = PAGES.get(f"docs/contracts/{name}.md") or PAGES[f"docs/{name}.md"]
    contract, page = find_contract(name), path.read_text()
    laws = page.partition("## Laws")[2].partition("\n## ")[0]
    rows = re.findall(rf"^\| `({name}\.[\w-]+)` \| (.*?) \|", laws, re.MULTILINE)
    assert rows == [(law.id, law.statement) for law in contract.laws]
    options = page.partition("## Options")[2].partition("\n## ")[0]
    assert (
        tuple(re.findall(r"^\| `(\w+)` \|", options, re.MULTILINE))
        == contract.options.__struct_fields__
    )


def test_the_design_page_names_all_that_a_contract_may_use():
    named = set(re.findall(r"`(\w+)`", PAGES["docs/design.md"].read_text()))
    assert {*core.__all__, *toolkit.__all__} - named == set()


def test_the_generated_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "scripts/generate_docs.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run: python scripts/generate_docs.py"


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target in re.findall(r"\]\((?!https:)([^)#]+)", PAGES[name].read_text()):
        assert (PAGES[name].parent / target).exists(), target


def test_the_manual_builds_with_no_broken_link(python, tmp_path):
    python("-m", "mkdocs", "build", "-f", ROOT / "mkdocs.yml", "-d", tmp_path / "site")
    assert "From a red run" in (tmp_path / "site/tutorial/index.html").read_text()


def test_the_extras_ask_for_the_releases_that_are_tested():
    pins = dict(re.findall(r"(.*)==(.*)", (ROOT / "constraints.txt").read_text()))
    extras = (ROOT / "pyproject.toml").read_text().partition("optional-dependencies]")[2]
    bounds = re.findall(r'"([\w-]+)>=([\d.]+)', extras.partition("\nall = ")[0])
    assert bounds and [name for name, low in bounds if not pins[name].startswith(low)] == []


def marks(name):
    needs = pytest.mark.needs(*NEEDS.get(name, []))
    return [needs, pytest.mark.slow] if name in SLOW else [needs]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=marks(name))
        for name, page in PAGES.items()
        # test_job_tutorial.py follows that page step by step.
        if COMMAND.search(page.read_text()) and name != "docs/job-tutorial.md"
    ],
)
def test_the_examples_run(project, pytestconfig, name):
    text = PAGES[name].read_text()
    for file, content in FILE.findall(text):
        project.write(file, content)
    for command, code in COMMAND.findall(text):
        words = shlex.split(command.replace("-- python", f"-- {shlex.quote(sys.executable)}"))
        if words[0] != "feedcheck":
            done = project.python("-m", *words)
        elif words[1] in ("certify", "survey") and not pytestconfig.getoption("--slow"):
            # A correct subject would use up the 30 seconds that the default profile gives each law.
            done = project.feedcheck(words[1], "--profile", "quick", *words[2:])
        else:
            done = project.feedcheck(*words[1:])
        assert done.returncode == int(code), f"{command}\n{done.stdout}{done.stderr}"
