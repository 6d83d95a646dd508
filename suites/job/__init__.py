"""The `job` contract: a training job that is killed and restarted trains on the same data."""

from feedcheck.core import Contract
from feedcheck.suites.job import epoch_laws, laws
from feedcheck.suites.job.cases import Options
from feedcheck.suites.job.subject import TrainingJob

contract = Contract(
    name="job",
    summary="A training job that is killed and restarted trains on the same data.",
    subject=TrainingJob,
    options=Options,
    kinds=["redone"],
    command_subject="feedcheck.suites.job.subject:a_command",
    laws=[
        epoch_laws.repeatable,
        epoch_laws.epochs,
        epoch_laws.reshuffle,
        laws.restart,
        laws.progress,
        laws.weights,
        laws.once,
        laws.order,
        laws.chain,
        laws.state,
        laws.torn,
        laws.preempt,
        laws.rescale,
    ],
)
