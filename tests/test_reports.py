"""Every form of report, from a run full of hostile text, read by a real parser."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import jsonschema
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from feedcheck.core.exceptions import Evidence
from feedcheck.reports import terminal
from feedcheck.reports.text import printable
from feedcheck.runner.results import Report, Result
from feedcheck.suites.resume import contract

HOSTILE = (
    "<img src=x onerror=alert(1)><script>alert(1)</script> ]]> \0 \ud800 \x1b[31m \u202e &amp; |"
    "\n::error::x\r::error::y\n  ::warning::z ##[error] ##vso[task.complete]\n```\n# [a](b) *c*"
)
NAME = "<b>a|b`c*d*.py"
FORMS = {"json": "r.json", "junit": "r.xml", "markdown": "r.md", "html": "r.html"}


@pytest.fixture
def reports(project):
    project.loaders(f"""
        HOSTILE = {HOSTILE!r}

        class Raises(Loader):
            def set_state(self, state):
                print(HOSTILE)
                raise ValueError(HOSTILE)

        class Yields(Skips):
            def element(self, record):
                return {{HOSTILE[:30]: record}}

        def refuses(records):
            raise ValueError(HOSTILE)
        """)
    shutil.copy(project.folder / "loaders.py", project.folder / NAME)
    subjects = [f"{NAME}:{name}" for name in ("Raises", "Yields", "refuses", "Loader", "Skips")]
    flags = [word for form, file in FORMS.items() for word in (f"--{form}", f"out/{file}")]
    laws = ["--law", "resume.exact", "--law", "resume.epochs"]
    run = project.run("certify", "resume", *subjects, *laws, "--profile", "quick", *flags)
    assert run.code == 1, run
    return {form: project.folder / "out" / file for form, file in FORMS.items()} | {
        "log": run.output
    }


def assert_is_only_text(text):
    assert all(character.isprintable() or character == "\n" for character in text)
    assert not re.search(r"^\s*::|##(vso|teamcity)?\[", text, re.MULTILINE)


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names = []
        self.feed(html)

    def handle_starttag(self, name, attributes):
        self.names.append(name)


def test_every_form_keeps_hostile_text_as_text(reports, checkout):
    assert_is_only_text(reports["log"])
    assert "<script>alert(1)</script>" in reports["log"]

    report = msgspec.json.decode(reports["json"].read_bytes())
    jsonschema.validate(report, json.loads((checkout / "docs/report.schema.json").read_text()))
    statuses = [result["status"] for result in report["results"] if result["law"] == "resume.exact"]
    assert statuses == ["fail", "fail", "error", "pass", "fail"]

    junit = ElementTree.parse(reports["junit"]).getroot()
    counts = {
        name: len(junit.findall(f".//{name}"))
        for name in ("testcase", "failure", "error", "skipped")
    }
    assert counts == {"testcase": 10, "failure": 3, "error": 2, "skipped": 4}
    assert (junit.get("tests"), junit.get("failures")) == ("10", "3")
    assert "]]> \\x00 \\ud800" in junit.find(".//failure").text

    markdown = reports["markdown"].read_text()
    assert_is_only_text(markdown)
    rendered = Tags(MarkdownIt("commonmark").enable("table").render(markdown)).names
    assert set(rendered) == {
        "h2",
        "h3",
        "p",
        "pre",
        "code",
        "strong",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert (rendered.count("th"), rendered.count("td")) == (6, 12)

    html = reports["html"].read_text()
    assert_is_only_text(html)
    assert not {"img", "script", "b", "link"} & set(Tags(html).names)


def test_the_certificate_in_a_real_browser(reports, pytestconfig):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not (browser or pytestconfig.getoption("--require-browser")):
        pytest.skip("there is no chromium or google-chrome on PATH")
    assert browser
    if not pytestconfig.getoption("--require-browser"):
        pytest.importorskip("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        page = playwright.chromium.launch(executable_path=browser, args=offline).new_page()
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("dialog", lambda dialog: events.append(dialog.message))
        page.set_viewport_size({"width": 420, "height": 800})
        page.goto(reports["html"].as_uri())
        assert events == [reports["html"].as_uri()]
        assert page.inner_text("h1") == "Does not conform"
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
        row = page.locator(".matrix tbody tr").first.locator("td").all_inner_texts()
        assert [cell.split()[0] for cell in row] == ["fail", "fail", "error", "pass", "fail"]
        page.locator(".matrix td.fail a").last.click()
        picture = page.locator(":target svg.picture")
        cells = picture.locator(".cell text")
        assert cells.all_text_contents() == [
            *("1", "2", "^ record 2 is lost", "(end)"),
            *("1", "| saved"),
            "(end)",
        ]
        lost, restarted = picture.locator(".lost text").first, cells.last
        assert lost.bounding_box()["x"] == pytest.approx(restarted.bounding_box()["x"], abs=1)
        frame, note = picture.bounding_box(), cells.nth(2).bounding_box()
        assert note["x"] + note["width"] <= frame["x"] + frame["width"]
        assert "the loader has no epochs" in page.inner_text("main")


def test_junit_is_not_green_when_nothing_was_judged(project):
    project.certify("Loader", "--junit", "r.xml", law="epochs")
    assert ElementTree.parse(project.folder / "r.xml").find(".//error") is not None


def test_a_terminal_gets_a_live_line_and_then_the_same_verdicts(project):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "feedcheck", "certify", "resume", "loaders.py:Skips"]
    environment = {**project.environment, "TERM": "xterm", "COLUMNS": "120"}
    process = subprocess.Popen(command, cwd=project.folder, stdout=theirs, env=environment)
    os.close(theirs)
    shown = b""
    try:
        while chunk := os.read(ours, 4096):
            shown += chunk
    except OSError:  # how Linux ends a terminal
        pass
    assert process.wait() == 1
    assert f"0/{len(contract.laws)}".encode() in shown
    assert b"FAIL resume.exact  loaders.py:Skips" in shown


@given(
    st.lists(
        st.sampled_from([":", "::", "#", "##[", "vso[", " ", "\n", "\r", "\u2028"])
        | st.text(st.characters())
    )
)
def test_any_text_is_made_safe_and_plain_text_is_left_alone(pieces):
    safe = printable("".join(pieces))
    assert_is_only_text(safe)
    assert printable(safe) == safe


def test_a_long_command_is_shortened_and_a_long_finding_gets_its_own_line():
    command = "python train.py " + "--flag=value " * 20 + "--last"
    finding = "the gradient changes when the same records are split into two batches"
    result = Result(subject=command, law="a.b", status="fail", violation=Evidence("lost", finding))
    lines = terminal.render(Report(results=[result], seed=0, profile="quick")).strip().split("\n")
    assert lines[0].startswith("FAIL a.b  python train.py") and lines[0].endswith("--last")
    assert lines[1] == f"  {finding}"
    assert max(map(len, lines)) <= 100
