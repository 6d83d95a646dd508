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
    "pack",
    "job",
)
