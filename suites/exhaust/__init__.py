"""The `exhaust` contract: checks how a TensorFlow distributed iterator is read to its end."""

from feedcheck.core import Contract
from feedcheck.suites.exhaust import laws, workers
from feedcheck.suites.exhaust.subject import Options, StepReader

contract = Contract(
    name="exhaust",
    summary="A distributed iterator gives every replica its share, then ends without an error.",
    subject=StepReader,
    options=Options,
    laws=[
        laws.pieces,
        laws.from_function,
        laws.spare,
        laws.empty,
        laws.permanent,
        laws.traced,
        laws.loop,
        workers.workers,
    ],
)
