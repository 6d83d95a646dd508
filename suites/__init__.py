"""The contracts. Each is the attribute `contract` of the package of its name."""

CONTRACTS = (
    "resume",
    "deshard",
    "detect",
    "count",
    "exhaust",
    "deliver",
    "partition",
    "tensorflow",
    "epoch",
    "mix",
    "pack",
    "job",
    "reduce",
)
# The subject of `audit` is a log and not code, so it has no fixtures and is in no survey.
BUNDLED = (*CONTRACTS, "audit")
