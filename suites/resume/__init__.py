"""A pipeline that is saved and restored loses, repeats and reorders nothing."""

from feedcheck.core import Contract
from feedcheck.suites.resume import laws, machine
from feedcheck.suites.resume.options import Options
from feedcheck.suites.resume.subject import Resumable

contract = Contract(
    name="resume",
    summary="A pipeline that is saved and restored loses, repeats and reorders nothing.",
    subject=Resumable,
    options=Options,
    kinds=["global-rng"],
    laws=[
        laws.exact,
        laws.json,
        laws.pickle,
        laws.snapshot,
        laws.reload,
        laws.observe,
        laws.chain,
        laws.recheckpoint,
        laws.peek,
        laws.rewind,
        laws.epochs,
        laws.epoch_end,
        laws.process,
        machine.machine,
        laws.torch_save,
        laws.dcp,
    ],
)
