"""The certificate: the report as one page with no scripts and nothing to fetch."""

from importlib import resources

import jinja2
from markupsafe import Markup

from feedcheck.reports import text, timelines
from feedcheck.runner.results import Report


def render(report: Report) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    source = resources.files(__package__).joinpath("certificate.html").read_text(encoding="utf-8")
    anchors = {id(result): f"result-{number}" for number, result in enumerate(report.results)}
    return environment.from_string(source).render(
        report=report, text=text, layout=timelines.layout, anchor=lambda result: anchors[id(result)]
    )


def _printable(value: object) -> object:
    plain = isinstance(value, str) and not isinstance(value, Markup)
    return text.printable(str(value)) if plain else value
