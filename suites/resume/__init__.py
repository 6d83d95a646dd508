"""A pipeline that is saved and restored loses, repeats and reorders nothing."""

from feedcheck.core import Contract
from feedcheck.suites.resume import laws, sequences
from feedcheck.suites.resume.options import Options
from feedcheck.suites.resume.subject import Resumable

contract = Contract(
    name="resume",
    summary="A pipeline that is saved and restored loses, repeats and reorders nothing.",
    subject=Resumable,
    options=Options,
    kinds=["global-rng"],
    laws=[*laws.LAWS, sequences.machine, *laws.OPT_IN_LAWS],
)
