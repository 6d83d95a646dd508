"""A mixture of sources gives each source its declared share, and goes through all its records."""

from feedcheck.core import Contract
from feedcheck.suites.mix import independence, laps, shares
from feedcheck.suites.mix.cases import Options
from feedcheck.suites.mix.subject import Mixer

contract = Contract(
    name="mix",
    summary="Each source of a mixture gets its declared share, and all of its records come.",
    subject=Mixer,
    options=Options,
    kinds=["skewed", "not-random"],
    laws=[shares.shares, laps.laps, independence.independent],
)
