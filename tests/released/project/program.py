"""A program, and a contract of its own, written against the first release."""

import loaders
from hypothesis import strategies as st

import feedcheck
from feedcheck.core import Cases, Contract, Subject, calling, law
from feedcheck.reference.resume import Packer
from feedcheck.toolkit import require_same_stream


class Copier(Subject):
    def prepare(self):
        self.require_arguments("items")


@law("copy.same", Cases(lambda _: st.lists(st.integers()), lambda _: [[1, 2]]))
def same(subject: Copier, items: list[int]) -> None:
    """A copy has the same items."""
    with calling("the subject"):
        copied = list(subject.target(items))
    require_same_stream(items, copied)


contract = Contract("copy", "Copies are whole.", [same], Copier)

if __name__ == "__main__":
    asked = {"profile": "quick", "keep_cases": False}
    assert feedcheck.certify("program.py:contract", list, **asked).passed
    (result,) = feedcheck.certify("program.py:contract", lambda xs: xs[1:], **asked).results
    assert (result.status, result.violation.kind) == ("fail", "lost")
    report = feedcheck.certify("resume", loaders.PopsItsState, laws=["resume.reload"], **asked)
    assert (report.exit_code, report.results[0].case["cut"]) == (1, 1)
    assert list(Packer([[1, 1, 1]], length=2)) == [[1, 1], [1, 0]]
