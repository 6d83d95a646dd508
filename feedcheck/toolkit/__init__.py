"""The public building blocks for writing a contract. docs/design.md says what each is for."""

from feedcheck.core.calls import keep_alive, may_raise
from feedcheck.core.exceptions import Cell, NothingCompared, Outdated, Refused, Row
from feedcheck.core.subject import Trial
from feedcheck.toolkit.checkers import Anomaly, Equality, each_record_once, same_steps
from feedcheck.toolkit.checkpoint_protocols import NoProtocol
from feedcheck.toolkit.factory import Factory, FactorySubject
from feedcheck.toolkit.frameworks import installed, missing
from feedcheck.toolkit.grammar import Grammar, Step
from feedcheck.toolkit.history import Event, elements_of
from feedcheck.toolkit.inline_source import literal, program
from feedcheck.toolkit.pipeline import Pipeline, State
from feedcheck.toolkit.record_ids import ids_in
from feedcheck.toolkit.recorder import RecordedSubject, Recorder, require_same_stream
from feedcheck.toolkit.records import (
    MOST_RECORDS,
    TooLittle,
    enough_records,
    fewer,
    fresh_runs,
    record_lists,
    run_of,
)

__all__ = [
    "MOST_RECORDS",
    "Anomaly",
    "Cell",
    "Equality",
    "Event",
    "Factory",
    "FactorySubject",
    "Grammar",
    "NoProtocol",
    "NothingCompared",
    "Outdated",
    "Pipeline",
    "RecordedSubject",
    "Recorder",
    "Refused",
    "Row",
    "State",
    "Step",
    "TooLittle",
    "Trial",
    "each_record_once",
    "elements_of",
    "enough_records",
    "fewer",
    "fresh_runs",
    "ids_in",
    "installed",
    "keep_alive",
    "literal",
    "may_raise",
    "missing",
    "program",
    "record_lists",
    "require_same_stream",
    "run_of",
    "same_steps",
]
