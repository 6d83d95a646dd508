"""A data adapter, and the trainer behind it, pass on every row of a source once in each epoch."""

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
    laws=[laws.batches, laws.num_batches, laws.epochs, laws.fit, laws.evaluate, laws.predict],
)
