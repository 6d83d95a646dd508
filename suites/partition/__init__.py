"""Across all ranks, every record is read exactly once."""

from feedcheck.core import Contract
from feedcheck.suites.partition import laws, rescale
from feedcheck.suites.partition.cases import Options
from feedcheck.suites.partition.subject import Partitioned

contract = Contract(
    name="partition",
    summary="Across all ranks, every record is read exactly once.",
    subject=Partitioned,
    options=Options,
    kinds=["unbalanced"],
    laws=[laws.cover, laws.disjoint, laws.balance, laws.process, laws.resume, rescale.rescale],
)
