"""The report as JUnit XML, with a test suite for each subject and a test for each law."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from feedcheck.reports import text
from feedcheck.runner.results import Report, Result

_TAGS = {"fail": "failure", "error": "error", "skipped": "skipped", "known": "skipped"}


def render(report: Report) -> str:
    root = Element("testsuites", name="feedcheck", attrib=_counts(report.results))
    for subjects in text.by_subject(report).values():
        for subject, results in subjects.items():
            suite = SubElement(root, "testsuite", _counts(results), name=text.one_line(subject))
            facts = {"seed": report.seed, "profile": report.profile} | report.versions
            properties = SubElement(suite, "properties")
            for name, value in (facts | {"options": text.options_text(results[0])}).items():
                SubElement(properties, "property", name=name, value=text.one_line(str(value)))
            suite.extend(map(_test, results))
    # The JUnit schema allows a count of skips only on a suite.
    del root.attrib["skipped"]
    # Viewers show a file that has only skips as a success, so an error is added.
    if report.exit_code == 2 and not any(result.status == "error" for result in report.results):
        counts = {"tests": "1", "failures": "0", "errors": "1", "skipped": "0"}
        suite = SubElement(root, "testsuite", counts, name="feedcheck")
        test = SubElement(suite, "testcase", classname="feedcheck", name="verdict")
        SubElement(test, "error", message=text.one_line(text.verdict(report)))
        root.attrib |= {"tests": str(len(report.results) + 1), "errors": "1"}
    ElementTree.indent(root)
    declaration = '<?xml version="1.0" encoding="utf-8"?>\n'
    return declaration + ElementTree.tostring(root, encoding="unicode") + "\n"


def _test(result: Result) -> Element:
    test = Element("testcase", classname=text.one_line(result.subject), name=result.law)
    test.set("time", f"{result.seconds:.3f}")
    if result.status in _TAGS:
        outcome = SubElement(test, _TAGS[result.status], message=text.one_line(text.gist(result)))
        if result.violation:
            outcome.set("type", "known" if result.status == "known" else result.violation.kind)
        outcome.text = text.printable("\n".join(text.evidence_lines(result)))
    if remarks := text.remarks(result):
        SubElement(test, "system-out").text = text.printable("\n".join(remarks))
    return test


def _counts(results: list[Result]) -> dict[str, str]:
    tags = [_TAGS.get(result.status) for result in results]
    return {
        "tests": str(len(results)),
        "failures": str(tags.count("failure")),
        "errors": str(tags.count("error")),
        "skipped": str(tags.count("skipped")),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
