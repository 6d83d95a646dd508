"""Runs the user's packer for the laws, and turns a rule's fault into a failure."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.core.exceptions import FactoryRefused
from feedcheck.core.phrases import shortened
from feedcheck.suites.pack import controls, conventions, label_rules, segment_rules, token_rules
from feedcheck.suites.pack.cases import Options, Packing
from feedcheck.suites.pack.conventions import Conventions
from feedcheck.suites.pack.diagnosis import cause_of, hints_for
from feedcheck.suites.pack.packed_rows import (
    EXTENTS,
    OPTIONAL,
    Documents,
    Row,
    RowFault,
    as_list,
    by_name,
    documents_of,
    pieces_in,
    rows_in,
)
from feedcheck.suites.pack.picture import picture_of
from feedcheck.toolkit import Factory, FactorySubject, NothingCompared, Pipeline
from feedcheck.toolkit.inline_source import Code

# Each of these laws applies only to rows that have one of the listed fields.
_FIELDS_OF = {
    "pack.positions": ("position_ids",),
    "pack.segments": segment_rules.SEGMENT_FIELDS,
    "pack.labels": ("labels",),
}


class PackerSubject(FactorySubject[Options]):
    def prepare(self) -> None:
        self.factory = Factory(self.target, ["documents", "length"])
        if not {"documents", "length"} <= {*self.factory.names}:
            raise CannotJudge("the subject must be callable as make(documents, length).")
        self.control = controls.DESCRIPTIONS.get(self.trial.law, "")
        # The conventions and the rows belong to the case that was packed last.
        self.conventions = Conventions()
        self._rows: list[Row] = []
        self._unjudged: dict[str, None] = {}

    @property
    def names(self) -> dict[str, str]:
        names = self.options.names()
        is_free = self.conventions.pairs and not names["input_ids"].isdigit()
        return names | {"input_ids": "0", "labels": "1"} if is_free else names

    @property
    def shift(self) -> int:
        """Return 1 if each label is the next token, or 0 if it is the token in its own column."""
        if self.options.labels == "auto":
            return int(self.conventions.pairs)
        return int(self.options.labels == "shifted")

    def pack(self, case: Packing) -> list[Row]:
        """Return the packer's rows. The case is set aside if the law's fields are unusable."""
        if self.sabotaged and self.trial.law == "pack.length":
            case = replace(case, length=2 * case.length)
        self.conventions = self._conventions_of(case)
        avoid = f", avoid={self.conventions.special}" if self.conventions.special else ""
        self.recorder.note(f"documents_of({_spelt(case.sizes)}{avoid})", name="documents")
        documents = self.documents(case)
        if self.sabotaged:
            documents = controls.wrong_documents(self.trial.law, documents)
        elements = self._elements(documents, case.length, case.params, self._rows_in)
        self.recorder.note("sum(elements, [])", name="rows")
        self._rows = rows = [row for element in elements for row in element]
        fields = _FIELDS_OF.get(self.trial.law, ())
        if fields and any(row.keys().isdisjoint(fields) for row in rows):
            others = ", and no other field that separates documents" if fields[1:] else ""
            raise self.does_not_apply(f"the rows have no field {self.names[fields[0]]}{others}")
        for row, field in ((r, f) for r in rows for f in fields if f in r and f not in EXTENTS):
            if len(row[field]) != len(row["input_ids"]):
                raise SetAside("a row's fields differ in length, which pack.length reports")
        return rows

    def documents(self, case: Packing) -> list[list[int]]:
        return documents_of(case.sizes, self.conventions.special)

    def added_to_each(self, case: Packing) -> int:
        return self._measured(conventions.added_to_each, case)

    def longest_prompt(self, case: Packing) -> int:
        return self._measured(conventions.longest_prompt, case)

    def require(
        self, case: Packing, rule: Callable[..., RowFault | None], rows: list[Row], **given: Any
    ) -> None:
        arguments = ", ".join(f"{name}={value!r}" for name, value in given.items())
        call = f"{rule.__name__}(rows, documents, {arguments})"
        self.recorder.note(f'if fault := {call}:\n    sys.exit(f"{{fault}} in {{rows}}")', "check")
        documents = self.documents(case)
        apply = functools.partial(rule, rows, documents, **given)
        if self.rehearsal or not (fault := apply()):
            return
        if self.sabotaged:
            raise Violation(fault.kind, fault.summary)
        # Shifting the labels would only move an unmasked boundary, so no option excuses one.
        is_fixed = rule is label_rules.check_boundaries
        hints = [] if is_fixed else hints_for(fault, apply, given, rows, case.length)
        picture = picture_of(fault, rows, documents, self.names)
        cause = cause_of(fault, rows, documents, case.length)
        raise Violation(fault.kind, fault.summary, hints, picture, cause=cause)

    def run(self, check: Callable[[Any, Any], None], case: Packing) -> None:
        self._rows = []
        if self.sabotaged and self.trial.law == "pack.length":
            # `pack` doubles the length again, so the packer gets a length that it accepts.
            case = replace(case, length=case.length // 2)
        check(self, case)
        if not (self._rows or self.rehearsal):
            raise NothingCompared("the packer yields no row")

    def can_tell(self, case: Packing) -> bool:
        pieces = pieces_in(self._rows, self.documents(case))
        if len(case.sizes) < 2 or sum(len(columns) for _, columns, _ in pieces) < 2:
            return False
        self.note_values(case.params)
        self.coverage.longest_stream = max(self.coverage.longest_stream, len(self._rows))
        return True

    def remarks(self) -> list[str]:
        remarks = super().remarks()
        if self._unjudged and self.trial.law == "pack.tokens":
            remarks.append(
                f"these fields were not checked: {', '.join(self._unjudged)}. If one is a standard "
                "field under another name, say so as in --set fields=labels:targets"
            )
        return remarks

    def describe(self, case: Packing) -> list[str]:
        documents = self.documents(case)
        shown = f"{len(documents):,} documents of {sum(case.sizes):,} tokens"
        shown = f"documents={documents}" if sum(case.sizes) <= 16 else shown
        return [f"{shown}  length={case.length}", *self.factory.describe(None, case.params)]

    def script_needs(self, case: Packing) -> dict[str, Any]:
        modules = [
            rows_in.__module__,
            token_rules.__name__,
            segment_rules.__name__,
            label_rules.__name__,
        ]
        return super().script_needs(case) | {"uses": modules}

    def _elements(
        self,
        documents: Documents,
        length: int,
        params: Mapping[str, Any],
        keep: Callable[[Any], Any],
    ) -> list[Any]:
        """Run the packer, and return the result of `keep` for each element that it yields."""
        recorder, limit = self.recorder, 4 * sum(map(len, documents)) + 100
        given = {"documents": Code("copy.deepcopy(documents)"), "length": length}
        event = recorder.note(self.factory.code(given, params), "build", name="packed")
        built = self.factory.build({"documents": documents, "length": length}, params)
        if inspect.isgenerator(built):
            built = _refusing(built)
        packed = Pipeline(recorder, event, built, keep)
        try:
            take = packed.take(limit, "elements")
        finally:
            packed.close()
        if take.count == limit:
            raise CannotJudge(
                f"the packer is still yielding after {limit:,} rows. Pack the documents only once.",
                topic="ending",
            )
        read = f"rows_in(each, {self.names})"
        take.code = f"[{read} for each in itertools.islice(iterator, {limit})]"
        elements, take.elements = take.elements, []
        return list(elements)

    def _probed(
        self, documents: Documents, length: int, case: Packing, keep: Callable[[Any], Any]
    ) -> list[Any] | None:
        """Run the packer outside the recorded case. Return None if it refuses or fails."""

        def read() -> list[Any]:
            with self.unrecorded():
                return self._elements(copy.deepcopy(documents), length, case.params, keep)

        with contextlib.suppress(SetAside):
            return self.probe(read)
        return None

    def _conventions_of(self, case: Packing) -> Conventions:
        def pack(documents: Documents, length: int) -> list[Any] | None:
            return self._probed(documents, length, case, _snapshot)

        find = functools.partial(
            conventions.conventions_of, pack, case.length, self.options.names()
        )
        return self.remember(("conventions", case.length, case.params), find)

    def _measured(self, measure: Callable[[conventions.RowsOf, int], int], case: Packing) -> int:
        def rows_of(sizes: list[int], length: int) -> tuple[list[Row], set[int]]:
            documents = documents_of(sizes, self.conventions.special)
            elements = self._probed(documents, length, case, self._rows_in) or []
            tokens = {token for document in documents for token in document}
            return [row for element in elements for row in element], tokens

        key = (measure.__name__, case.length, case.params)
        return self.remember(key, lambda: measure(rows_of, case.length))

    def _rows_in(self, element: Any) -> list[Row]:
        names = self.names
        with contextlib.suppress(TypeError, LookupError):
            rows = rows_in(element, names)
            usual = (values for r in rows for name, values in r.items() if name not in OPTIONAL)
            types = {type(value) for values in usual for value in values}
            if all("input_ids" in row for row in rows) and types <= {int, bool}:
                self._note_unjudged(element, rows)
                if self.sabotaged:
                    return [controls.with_wrong_fields(self.trial.law, row) for row in rows]
                return rows
        raise CannotJudge(
            "a row must be a sequence of integer tokens, a pair of inputs and targets, or a "
            f"mapping with {names['input_ids']!r}, but the packer yielded "
            f"{shortened(repr(element), 120)}. Name the field with --set fields=input_ids:NAME.",
            topic="records",
        )

    def _note_unjudged(self, element: Any, rows: list[Row]) -> None:
        names = self.names
        is_batch = isinstance(element, list | tuple) and element and hasattr(element[0], "keys")
        judged = {names[field] for row in rows for field in row}
        for field in by_name(element[0] if is_batch else element, names).keys():  # noqa: SIM118
            if rows and field not in judged:
                self._unjudged[str(field)] = None


def _refusing(rows: Iterator[Any]) -> Iterator[Any]:
    """Treat a ValueError before a generator's first row as a refusal, as for a plain function."""
    try:
        first = next(rows)
    except StopIteration:
        return
    except ValueError as error:
        raise FactoryRefused(f"the factory refused: {type(error).__name__}: {error}") from error
    yield first
    yield from rows


def _snapshot(element: Any) -> Any:
    """Copy an element into plain lists, because the packer may overwrite it later."""
    if hasattr(element, "keys"):
        return {name: _snapshot(element[name]) for name in element.keys()}  # noqa: SIM118
    if isinstance(element, tuple):
        return tuple(map(_snapshot, element))
    return [*map(_snapshot, element)] if isinstance(element, list) else as_list(element)


def _spelt(sizes: list[int]) -> str:
    return f"{sizes[:1]} * {len(sizes)}" if len(sizes) > 8 and len({*sizes}) == 1 else str(sizes)
