"""Each epoch is whole, and as random as it is declared to be. No checkpoint or rank is needed."""

from feedcheck.core import Contract
from feedcheck.suites.epoch import laws, noise, randomness
from feedcheck.suites.epoch.cases import Options
from feedcheck.suites.epoch.subject import Reiterable

contract = Contract(
    name="epoch",
    summary="Each epoch is whole, and as random as it is declared to be.",
    subject=Reiterable,
    options=Options,
    kinds=["miscounted", "swallowed", "not-random"],
    laws=[
        laws.once,
        laws.length,
        laws.abandon,
        laws.errors,
        randomness.repeatable,
        randomness.seed,
        randomness.reshuffle,
        randomness.tail,
        randomness.reach,
        noise.noise,
    ],
)
