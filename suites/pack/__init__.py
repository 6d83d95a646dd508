"""The `pack` contract: checks code that packs tokenized documents into rows of fixed length."""

from feedcheck.core import Contract
from feedcheck.suites.pack import laws
from feedcheck.suites.pack.cases import Options
from feedcheck.suites.pack.subject import PackerSubject

contract = Contract(
    name="pack",
    summary="Packing documents into rows loses no token, and marks every boundary correctly.",
    subject=PackerSubject,
    options=Options,
    kinds=["wrong-length", "wrong-field"],
    laws=[laws.tokens, laws.order, laws.length, laws.positions, laws.segments, laws.labels],
)
