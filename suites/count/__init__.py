"""The `count` contract: checks the counter of yielded elements that a pipe resumes by."""

from feedcheck.core import Contract
from feedcheck.suites.count import laws
from feedcheck.suites.count.subject import Counted, Options

contract = Contract(
    name="count",
    summary="A pipe's counter equals the number of elements yielded in the current pass.",
    subject=Counted,
    options=Options,
    kinds=["miscounted"],
    laws=[
        laws.yields,
        laws.errors,
        laws.end,
        laws.reset,
        laws.independent,
        laws.stale,
        laws.pickle,
        laws.fast_forward,
        laws.items,
    ],
)
