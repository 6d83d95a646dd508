"""A saved resume case as a program of its own."""

import math
from importlib import resources
from typing import TYPE_CHECKING

from feedcheck.core import Violation
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.shapes import most_elements
from feedcheck.toolkit import seeds
from feedcheck.toolkit.protocols import CheckpointDriver
from feedcheck.toolkit.script import arguments_text, program

if TYPE_CHECKING:
    from feedcheck.suites.resume.subject import Resumable

_ONLY_READING = """
import contextlib

# Reading is enough: it fails before any checkpoint.
seed_globals({seed})
pipeline = subject({arguments})
if hasattr(pipeline, "set_epoch"):
    pipeline.set_epoch(0)
has_only_next = hasattr(pipeline, "__next__") and not hasattr(pipeline, "__iter__")
iterator = pipeline if has_only_next else iter(pipeline)
with contextlib.suppress(StopIteration):
    for _ in range({limit}):
        next(iterator)
"""


def standalone_script(subject: "Resumable", law: str, case: Cut) -> str:
    import jinja2

    arguments = arguments_text(subject.factory, {"records": case.records}, case.params)
    try:
        shape = subject.shape(case)
    except Violation:
        limit = most_elements(case.records) + subject.options.furthest_named_cut
        body = _ONLY_READING.format(seed=case.seed, arguments=arguments, limit=limit)
        return program(subject, body, uses=seeds.__name__, params=case.params)
    shape = shape._replace(limit=shape.limit_for(case.cut))
    with subject.scope():
        driver = subject.start(case).driver
        facts = {
            "epochs": driver.has_epochs,
            "set_epoch": driver.has_set_epoch,
            "tensorflow": isinstance(driver, CheckpointDriver),
            "on_iterator": driver.holder is not driver.built,
            "save": driver.save_name,
            "load": driver.load_name,
            "takes_json": law == "resume.machine" and _takes_json(subject, case),
            # The script rounds floats, which is near enough to a relative tolerance.
            "digits": max(1, int(-math.log10(subject.options.tolerance or 1)) - 1),
        }
    source = resources.files(__package__).joinpath("script.jinja").read_text(encoding="utf-8")
    body = jinja2.Template(source, trim_blocks=True, undefined=jinja2.StrictUndefined).render(
        law=law.removeprefix("resume."),
        case=case,
        options=subject.options,
        shape=shape,
        arguments=arguments,
        **facts,
    )
    return program(subject, body, params=case.params)


def _takes_json(subject: "Resumable", case: Cut) -> bool:
    try:
        subject.start(case).open().save().through_json()
    except Violation:
        return False
    return True
