"""A distributed iterator gives every replica its share, and then ends quietly and for good."""

from feedcheck.core import Contract
from feedcheck.suites.exhaust import laws, workers
from feedcheck.suites.exhaust.subject import Options, Reader

contract = Contract(
    name="exhaust",
    summary="A distributed iterator gives every replica its share, then ends quietly and for good.",
    subject=Reader,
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
