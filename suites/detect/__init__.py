"""The `detect` contract: checks functions that tell whether an object is a dataset."""

from feedcheck.core import Contract
from feedcheck.suites.detect import laws
from feedcheck.suites.detect.subject import Detector, Options

contract = Contract(
    name="detect",
    summary="A detector recognises every dataset of its framework, and nothing else.",
    subject=Detector,
    options=Options,
    kinds=["unrecognised", "mistaken", "touched"],
    laws=[
        laws.local,
        laws.distributed,
        laws.from_function,
        laws.subclass,
        laws.others,
        laws.look_alike,
        laws.untouched,
    ],
)
