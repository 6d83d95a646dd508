"""The laws of `pack`. A piece is a run of one document's tokens in a row."""

from feedcheck.core import law
from feedcheck.suites.pack import rules
from feedcheck.suites.pack.cases import Packing
from feedcheck.suites.pack.strategies import PACKINGS
from feedcheck.suites.pack.subject import Packer


@law("pack.tokens", PACKINGS, main=True)
def tokens(subject: Packer, case: Packing) -> None:
    """Every token comes exactly once."""
    options, rows = subject.options, subject.pack(case)
    added = 0 if options.overflow == "split" else subject.added_to_each(case)
    may_lose = case.length - 1 if options.remainder == "drop" else 0
    allowances = (max(case.length - added, 0), options.overflow, may_lose)
    subject.require(case, rules.check_tokens, rows, subject.documents(case), *allowances)


@law("pack.order", PACKINGS)
def order(subject: Packer, case: Packing) -> None:
    """A document's tokens keep their order within a row, and with pieces=ordered across rows."""
    across_rows = subject.options.pieces == "ordered"
    subject.require(
        case, rules.check_order, subject.pack(case), subject.documents(case), across_rows
    )


@law("pack.length", PACKINGS)
def length(subject: Packer, case: Packing) -> None:
    """No row is longer than length, and its fields are equally long."""
    subject.require(case, rules.check_length, subject.pack(case), case.length)


@law("pack.positions", PACKINGS)
def positions(subject: Packer, case: Packing) -> None:
    """Positions count from 0 in each piece, or from 1 after a special token at position 0."""
    rows, go_on = subject.pack(case, "position_ids"), subject.options.positions == "document"
    subject.require(case, rules.check_positions, rows, subject.documents(case), go_on)


@law("pack.segments", PACKINGS)
def segments(subject: Packer, case: Packing) -> None:
    """Each piece has one segment id, not 0, which no other piece in its row has."""
    rows = subject.pack(case, "segment_ids")
    subject.require(case, rules.check_segments, rows, subject.documents(case))


@law("pack.labels", PACKINGS)
def labels(subject: Packer, case: Packing) -> None:
    """A label is -100 or its token, and padding is never labelled."""
    rows, shift = subject.pack(case, "labels"), int(subject.options.labels == "shifted")
    subject.require(case, rules.check_labels, rows, subject.documents(case), shift)
    if subject.options.boundaries == "masked":
        subject.require(case, rules.check_boundaries, rows, subject.documents(case), shift)
