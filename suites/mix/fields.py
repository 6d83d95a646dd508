"""Finding the field that holds the record, in elements that also hold a label or a source."""

from collections.abc import Sequence

from feedcheck.core import CannotJudge
from feedcheck.toolkit.frozen_elements import Frozen
from feedcheck.toolkit.record_ids import fields_in


def id_field_in(elements: Sequence[Frozen], records: range) -> str:
    """Return the dotted path of the records, or "" if every integer is a record."""
    fields: dict[str, set[int]] = {}
    for path, ids in fields_in(elements).items():
        # A batch that is a tuple of dicts has each field once for each of its positions.
        position, _, rest = path.partition(".")
        is_in_a_batch = position.isdigit() and rest and not rest[0].isdigit()
        fields.setdefault(rest if is_in_a_batch else path, set()).update(ids)
    if len(fields) < 2:
        return ""
    counts = {path: sum(n in records for n in ids) for path, ids in fields.items()}
    likely = [path for path, count in counts.items() if 2 * count > max(counts.values())]
    if likely and all(fields[path] == fields[likely[0]] for path in likely):
        return likely[0]
    if len(likely) == len(fields) and all(path.isdigit() for path in fields):
        return ""  # The tuple is a batch.
    raise CannotJudge(
        f"the elements have integers in several fields ({', '.join(sorted(fields)[:6])}). Name "
        "the field that holds the record with --set id_field=PATH.",
        topic="records",
    )
