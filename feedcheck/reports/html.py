"""The report as one HTML page, the certificate, which runs no scripts and fetches nothing."""

import jinja2
from markupsafe import Markup

from feedcheck.reports import audited_run, text, timelines
from feedcheck.runner.results import Report


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    anchors = {id(result): f"result-{number}" for number, result in enumerate(report.results)}
    return environment.get_template("certificate.html").render(
        report=report,
        audited=audited_run,
        text=text,
        layout=timelines.layout,
        anchor=lambda result: anchors[id(result)],
    )


def _printable(value: object) -> object:
    plain = isinstance(value, str) and not isinstance(value, Markup)
    return text.printable(str(value)) if plain else value
