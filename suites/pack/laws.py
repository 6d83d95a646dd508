"""The laws of `pack`. A piece is a run of consecutive tokens from one document in a row."""

from feedcheck.core import law
from feedcheck.suites.pack import label_rules, segment_rules, token_rules
from feedcheck.suites.pack.cases import Packing
from feedcheck.suites.pack.strategies import PACKINGS
from feedcheck.suites.pack.subject import PackerSubject


@law("pack.tokens", PACKINGS, main=True)
def tokens(subject: PackerSubject, case: Packing) -> None:
    """Every token of every document appears exactly once."""
    options, rows = subject.options, subject.pack(case)
    subject.require(
        case,
        token_rules.check_tokens,
        rows,
        fits=max(case.length - subject.added_to_each(case), 0),
        overflow=options.overflow,
        may_lose=case.length - 1 if options.remainder == "drop" else 0,
        overlap=options.overlap,
        shift=subject.shift,
        special=subject.conventions.special,
    )


@law("pack.order", PACKINGS)
def order(subject: PackerSubject, case: Packing) -> None:
    """A document's tokens keep their order within a row, and with pieces=ordered across rows."""
    options, rows = subject.options, subject.pack(case)
    across_rows = options.pieces == "ordered"
    subject.require(
        case, token_rules.check_order, rows, across_rows=across_rows, overlap=options.overlap
    )


@law("pack.length", PACKINGS)
def length(subject: PackerSubject, case: Packing) -> None:
    """No row is longer than the requested length, and a row's fields are equally long."""
    subject.require(case, token_rules.check_length, subject.pack(case), length=case.length)


@law("pack.positions", PACKINGS)
def positions(subject: PackerSubject, case: Packing) -> None:
    """Positions count from 0 in each piece, or from 1 after a special token at position 0."""
    go_on = subject.options.positions == "document"
    subject.require(case, token_rules.check_positions, subject.pack(case), go_on=go_on)


@law("pack.segments", PACKINGS)
def segments(subject: PackerSubject, case: Packing) -> None:
    """Segment ids, offsets and lengths separate the pieces, and a mask hides only padding."""
    rows, from_zero = subject.pack(case), subject.names["segment_ids"] == "seq_idx"
    subject.require(case, segment_rules.check_segments, rows, from_zero=from_zero)


@law("pack.labels", PACKINGS)
def labels(subject: PackerSubject, case: Packing) -> None:
    """Each label is its token or -100, padding has -100, and no document is wholly masked."""
    options, rows = subject.options, subject.pack(case)
    given = {"ignored": options.ignore_index, "special": subject.conventions.special}
    subject.require(case, label_rules.check_labels, rows, shift=subject.shift, **given)
    longest_prompt = subject.longest_prompt(case)
    subject.require(case, label_rules.check_learnt, rows, longest_prompt=longest_prompt)
    if options.boundaries == "masked":
        subject.require(case, label_rules.check_boundaries, rows, shift=subject.shift)
