"""The cases and the options of the pack laws."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from feedcheck.core import CannotJudge
from feedcheck.core.phrases import unknown
from feedcheck.suites.pack.packed_rows import OPTIONAL

FIELDS = ("input_ids", "position_ids", "segment_ids", "labels", *OPTIONAL)


class Packing(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # Each entry is the number of tokens in one document.
    sizes: list[Annotated[int, Meta(ge=1, le=1_000_000)]]
    length: Annotated[int, Meta(ge=1)]
    params: dict[str, Any]


class Options(Struct, frozen=True):
    fields: Annotated[
        tuple[str, ...] | dict[str, str],
        Meta(description="Your names for a row's fields, as in input_ids:tokens."),
    ] = ()
    pieces: Annotated[
        Literal["any", "ordered"],
        Meta(description="Whether the pieces of a document keep their order across rows."),
    ] = "any"
    overflow: Annotated[
        Literal["split", "truncate", "drop"],
        Meta(description="What happens to a document that is longer than a row."),
    ] = "split"
    remainder: Annotated[
        Literal["keep", "drop"],
        Meta(description="What happens to a last row that is not full."),
    ] = "keep"
    positions: Annotated[
        Literal["piece", "document"],
        Meta(description="Whether positions restart in each piece of a document, or continue."),
    ] = "piece"
    labels: Annotated[
        Literal["auto", "same", "shifted"],
        Meta(description="Whether each label is the token in the same column, or the next token."),
    ] = "auto"
    boundaries: Annotated[
        Literal["any", "masked"],
        Meta(description="Whether a label must be masked where two documents meet in a row."),
    ] = "any"
    overlap: Annotated[
        int, Meta(ge=0, description="How many tokens at a row's start repeat the end of another.")
    ] = 0
    ignore_index: Annotated[int, Meta(description="The label that the loss ignores.")] = -100

    def __post_init__(self) -> None:
        self.names()

    def names(self) -> dict[str, str]:
        """Map each standard field name to the name that the packer's rows use."""
        given = self.fields
        pairs = given.items() if isinstance(given, dict) else (re.split("[:=]", f) for f in given)
        names = dict(zip(FIELDS, FIELDS, strict=True))
        for usual, *own in pairs:
            if usual not in FIELDS or len(own) != 1:
                how = "Write each as STANDARD:YOURS, as in --set fields=input_ids:tokens."
                raise CannotJudge(f"option fields: {unknown('field', usual, FIELDS)} {how}")
            names[usual] = own[0]
        return names
