"""However the records are split into batches and over ranks, each one counts the same."""

from feedcheck.core import Contract
from feedcheck.suites.reduce import laws
from feedcheck.suites.reduce.cases import Options
from feedcheck.suites.reduce.subject import Reduction

contract = Contract(
    name="reduce",
    summary="However the records are split into batches and over ranks, each one counts the same.",
    subject=Reduction,
    options=Options,
    kinds=["scaled", "weighted"],
    command_subject="feedcheck.suites.reduce.subject:a_command",
    laws=[laws.batches, laws.accumulate, laws.ranks, laws.settings],
)
