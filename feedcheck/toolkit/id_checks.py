"""What the contracts that count records share: reading ids, and telling them from padding."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta

from feedcheck.core import CannotJudge
from feedcheck.core.phrases import counted, shortened
from feedcheck.toolkit.checkers import Anomaly
from feedcheck.toolkit.frozen_elements import Freezer, Frozen, Id
from feedcheck.toolkit.history import Event, elements_of
from feedcheck.toolkit.record_ids import fields_in, ids_in, only_ids
from feedcheck.toolkit.recorder import RecordedSubject
from feedcheck.toolkit.script_helpers import exit_if

IdField = Annotated[
    str, Meta(description="The dotted path of the record's id. Without it, every integer is one.")
]
Padding = Annotated[
    Literal["any", "none"] | tuple[int | str, ...],
    Meta(description="The ids that may come though they are no records."),
]


class IdReader:
    """Gives what a history keeps of an element where only its records matter."""

    def __init__(self, id_field: str, kinds: set[str], ignore: Sequence[str] = ()) -> None:
        """`kinds` is that of the history, for its script."""
        self._id_field, self._freeze = id_field, Freezer(ignore, keep_whole=True)
        self._freeze.kinds = kinds

    def __call__(self, element: Any) -> Frozen:
        if type(element) is int and not self._id_field:
            return element
        # A subclass of list, such as torch's DataChunk, may hold its items twice.
        frozen = self._freeze(list(element) if isinstance(element, list) else element)
        return only_ids(frozen, self._id_field)


def exit_if_lost(allowed: float) -> str:
    """A script's check, given its counters `wanted` and `seen`."""
    return exit_if(f"(lost := wanted - seen).total() > {allowed}", "lost {[*lost]}")


def exit_if_repeated(allowed: float) -> str:
    again = "(again := [n for n in (seen - wanted).elements() if n in wanted])"
    return exit_if(f"len({again}) > {allowed}", "repeated {again}")


def is_listed(id: Id, padding: Padding) -> bool:
    """The command line has only text, so 0 and "0" are one."""
    if isinstance(padding, str):
        return False
    return (id.decode(errors="replace") if isinstance(id, bytes) else str(id)) in map(str, padding)


def widest_step(takes: Sequence[Event]) -> int:
    return max((len(ids_in([step])) for take in takes for step in take.elements), default=0)


def strangers_in(takes: Sequence[Event], records: Collection[Id], padding: Padding) -> list[Id]:
    found = {*ids_in(elements_of(takes))}.difference(records)
    unlisted = (each for each in found if not is_listed(each, padding))
    return sorted(unlisted, key=lambda each: (len(str(each)), str(each)))


def require_only_padding(
    subject: RecordedSubject[Any], takes: Sequence[Event], records: Collection[Id]
) -> None:
    """By the subject's option `padding`. A script must have the counters `wanted` and `seen`."""
    padding = subject.options.padding
    strangers = strangers_in(takes, records, padding)
    named = shortened(str(strangers[:8]), 200)
    if padding != "any":
        summary = f"{counted(len(strangers), 'id')} too many"
        detail = f"These are neither records nor listed in option padding: {named}"
        extra = Anomaly("extra", summary, [detail], records=dict.fromkeys(strangers, "changed"))
        if strangers and not subject.options.id_field:
            require_one_id_field(takes, records, extra)
        listed = [n for n in {*ids_in(elements_of(takes))} if is_listed(n, padding)]
        check = exit_if(f"extra := {{*seen}} - {{*wanted, *{listed}}}", "no records: {extra}")
        subject.recorder.require(extra if strangers else None, check)
    elif strangers and not subject.sabotaged and "padding" not in subject.notes:
        how = "To have others refused, --set padding=IDS or padding=none"
        subject.note("padding", f"ids that are no records were taken for padding: {named}. {how}")


def require_one_id_field(takes: Sequence[Event], records: Collection[Id], found: Anomaly) -> None:
    """Labels among the integers would be taken for records, so ask rather than accuse."""
    fields = fields_in(elements_of(takes))
    named = [path for path in fields if not path.replace(".", "").isdigit()]
    # The positions of a tuple may be a batch, but not if one of them has every record.
    whole = len(records) > 1 and any(ids >= {*records} for ids in fields.values())
    fix = "Name the one that holds the record with --set id_field=PATH."
    if len(fields) > 1 and (len(named) > 1 or whole):
        shown = ", ".join(sorted(fields)[:6])
        raise CannotJudge(f"elements have integers in several fields ({shown}). {fix}")
    if len(fields) > 1:
        found.details.append(f"Every position of each tuple was taken for a record. {fix}")
