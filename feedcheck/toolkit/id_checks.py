"""Reads record ids and tells them from padding, for the contracts that count records."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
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
    str,
    Meta(description="The dotted path of the record's id. By default, every integer is an id."),
]
Padding = Annotated[
    Literal["auto", "any", "none"] | tuple[int | str, ...],
    Meta(description="The ids that are padding, which the loader may yield besides its records."),
]
Sampling = Annotated[
    Literal["once", "replacement"],
    Meta(description="Whether records are drawn with replacement, as by a weighted sampler."),
]
DataParams = Annotated[
    tuple[Annotated[str, Meta(min_length=1)], ...],
    Meta(description="For a factory with its own data: the parameters that choose that data."),
]
# If a factory's own data repeats each integer this often on average, the integers are labels or
# tokens, not ids.
_TOO_OFTEN_FOR_IDS = 16


class IdReader:
    """Reduces a batch or a record to its ids, for laws that only count records."""

    def __init__(self, id_field: str, kinds: set[str], ignore: Sequence[str] = ()) -> None:
        """`kinds` collects the kinds of value seen, which a standalone script must handle."""
        self._id_field, self._freeze = id_field, Freezer(ignore, keep_whole=True)
        self._freeze.kinds = kinds

    def __call__(self, element: Any) -> Frozen:
        if type(element) is int and not self._id_field:
            return element
        # A subclass of list, such as torch's DataChunk, may hold its items twice.
        frozen = self._freeze(list(element) if isinstance(element, list) else element)
        return only_ids(frozen, self._id_field)


def exit_if_lost(allowed: float) -> str:
    """Return script code that exits if the counter `seen` lacks too many ids of `wanted`."""
    return exit_if(f"(lost := wanted - seen).total() > {allowed}", "lost {[*lost]}")


def exit_if_repeated(allowed: float) -> str:
    again = "(again := [n for n in (seen - wanted).elements() if n in wanted])"
    return exit_if(f"len({again}) > {allowed}", "repeated {again}")


def is_listed(id: Id, padding: Padding) -> bool:
    """Return whether option `padding` lists this id. Ids are compared as text, so 0 is "0"."""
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
    subject: RecordedSubject[Any],
    takes: Sequence[Event],
    records: Collection[Id],
    strangers_elsewhere: Callable[[], Collection[Id]] = tuple,
) -> None:
    """Fail if the loader yielded an id that is neither a record nor allowed by option `padding`.

    `strangers_elsewhere` runs the loader on other records and returns the unknown ids there. A
    constant padding id appears both times, and an id derived from the data does not. The standalone
    script must already define the counters `wanted` and `seen`.
    """
    padding = subject.options.padding
    strangers = strangers_in(takes, records, padding)
    suspects, allowed = strangers, 0
    if padding == "auto":
        suspects = _in_place_of_records(takes, records, strangers)
        elsewhere = strangers_elsewhere() if len(suspects) == 1 else ()
        if all(map(_is_negative, elsewhere)) or suspects[0] in elsewhere:
            allowed = 1
    if padding != "any":
        extra = _too_many(suspects, padding) if len(suspects) > allowed else None
        if extra and not subject.options.id_field and padding != "auto":
            require_one_id_field(takes, records, extra)
        excused = sorted({*ids_in(elements_of(takes))} - {*records, *suspects}, key=repr)
        found = f"len(extra := {{*seen}} - {{*wanted, *{excused}}}) > {allowed}"
        subject.recorder.require(extra, exit_if(found, "ids that are not records: {extra}"))
    if strangers and not subject.sabotaged and "padding" not in subject.notes:
        how = "To accept only certain ids, --set padding=IDS or padding=none"
        named = shortened(str(strangers[:8]), 200)
        subject.note("padding", f"ids outside the dataset were taken for padding: {named}. {how}")


def _in_place_of_records(
    takes: Sequence[Event], records: Collection[Id], strangers: Sequence[Id]
) -> list[Id]:
    """Return the unknown ids that appear in a field which also holds real records.

    Negative ids are padding. A field without any record, such as a length, does not hold ids.
    """
    fields = fields_in(elements_of(takes)).values()
    beside_records = {each for ids in fields if not ids.isdisjoint(records) for each in ids}
    return [each for each in strangers if each in beside_records and not _is_negative(each)]


def _is_negative(id: Id) -> bool:
    return isinstance(id, int) and id < 0


def _too_many(ids: Sequence[Id], padding: Padding) -> Anomaly:
    named = shortened(str(ids[:8]), 200)
    details = [f"These ids are neither records nor listed in option padding: {named}"]
    if padding == "auto":
        details = [
            f"These ids are not in the dataset: {named}",
            "By default, only negative ids and one constant id count as padding.",
            "If they are padding, list them with --set padding=IDS. With padding=any, records "
            "from outside the dataset go unnoticed.",
        ]
    summary = f"{counted(len(ids), 'id')} too many"
    return Anomaly("extra", summary, details, records=dict.fromkeys(ids, "changed"))


def repeat_hints(takes: Sequence[Event], anomaly: Anomaly, records: Collection[Id]) -> list[str]:
    """Return hints about the options that allow repeated records, and what each gives up."""
    counts = Counter(each for each in ids_in(elements_of(takes)) if each in records)
    repeated = [each for each, count in counts.items() if count > 1]
    if anomaly.kind == "repeated" and repeated == [0]:
        return ["If 0 is padding, --set padding=0. Record 0 is then not counted at all."]
    if repeated and len(counts) < len(records):
        return [
            "If records are drawn with replacement on purpose, --set sampling=replacement. Lost "
            "and repeated records then go unnoticed."
        ]
    return []


def own_data_hints(anomaly: Anomaly, params: Collection[str]) -> list[str]:
    """Return hints for a failure of a factory that takes no `records` and has its own data."""
    if anomaly.kind == "repeated":
        return [
            "Each id of the factory's own data must appear once. If an id is padding, --set "
            "padding=ID; that id is then not counted at all."
        ]
    if not params:
        return []
    return [
        "Every setting of the factory must give the same records. If a parameter chooses the "
        "data, --set data_params=NAME; a loss that depends on it then goes unnoticed."
    ]


def _require_ids(takes: Sequence[Event], found: Anomaly) -> None:
    """Raise `CannotJudge` if the integers repeat so often that they are labels or tokens."""
    counts = Counter(ids_in(elements_of(takes)))
    often = counts.total() / max(len(counts), 1)
    is_uneven = len({count for count in counts.values() if count > 1}) > 2
    fix = "Yield an id with each record, and name it with --set id_field=PATH."
    if often > _TOO_OFTEN_FOR_IDS or (often > 2 and is_uneven):
        raise CannotJudge(f"the elements' integers repeat as labels or tokens do. {fix}")
    found.details.append(f"Every integer was taken for an id. Are they labels or tokens? {fix}")


def require_one_id_field(takes: Sequence[Event], records: Collection[Id], found: Anomaly) -> None:
    """Ask for option `id_field` instead of reporting `found`, if the id's field is ambiguous.

    Otherwise labels or other integers would be counted as records, and a correct loader would fail.
    """
    fields = fields_in(elements_of(takes))
    if not records and found.kind == "repeated" and len(fields) == 1:
        _require_ids(takes[:1], found)
    named = [path for path in fields if not path.replace(".", "").isdigit()]
    # The positions of a tuple may be the items of a batch, unless one position has every record.
    whole = len(records) > 1 and any(ids >= {*records} for ids in fields.values())
    fix = "Name the field that holds the record's id with --set id_field=PATH."
    if len(fields) > 1 and (len(named) > 1 or whole):
        shown = ", ".join(sorted(fields)[:6])
        raise CannotJudge(f"elements have integers in several fields ({shown}). {fix}")
    if len(fields) > 1:
        found.details.append(f"Every position of each tuple was taken for a record. {fix}")
