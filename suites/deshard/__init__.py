"""The `deshard` contract: checks functions that take the first replica of a tree of arrays."""

from feedcheck.core import Contract
from feedcheck.suites.deshard import laws
from feedcheck.suites.deshard.subject import Desharder, Options

contract = Contract(
    name="deshard",
    summary="Taking the first replica of a tree gives its value, whatever each leaf's placement.",
    subject=Desharder,
    options=Options,
    laws=[
        laws.structure,
        laws.stacked,
        laws.single_replica,
        laws.scalar,
        laws.python_leaf,
        laws.single_device,
        laws.replicated,
        laws.no_fragment,
    ],
)
