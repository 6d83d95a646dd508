"""The `deliver` contract: checks adapters that feed arrays, datasets and loaders to Keras."""

from feedcheck.core import Contract
from feedcheck.suites.deliver import laws
from feedcheck.suites.deliver.options import Options
from feedcheck.suites.deliver.subject import DataAdapter

contract = Contract(
    name="deliver",
    summary="A data adapter, and the trainer behind it, pass on every row once in each epoch.",
    subject=DataAdapter,
    options=Options,
    kinds=["miscounted"],
    laws=[
        laws.batches,
        laws.weights,
        laws.num_batches,
        laws.epochs,
        laws.fit,
        laws.evaluate,
        laws.predict,
    ],
)
