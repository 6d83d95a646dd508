"""The laws of `partition`."""

from feedcheck.core import Host, Skip, Violation, law
from feedcheck.suites.partition.cases import Options, Split
from feedcheck.suites.partition.strategies import splits
from feedcheck.suites.partition.subject import INTERPRETERS, Partitioned
from feedcheck.toolkit.runtimes import runtime_host


def hosts(options: Options) -> list[Host]:
    return [runtime_host(options.runtime)]


@law("partition.cover", splits(), hosts=hosts)
def cover(subject: Partitioned, case: Split) -> None:
    """Every record reaches some rank."""
    subject.shares(case).require_cover()


@law("partition.disjoint", splits(), hosts=hosts)
def disjoint(subject: Partitioned, case: Split) -> None:
    """No record is seen twice, across ranks or loader workers."""
    subject.shares(case).require_disjoint()


@law("partition.balance", splits(), hosts=hosts)
def balance(subject: Partitioned, case: Split) -> None:
    """Ranks take the same number of steps: unequal steps hang a collective."""
    if subject.options.balance == "off":
        raise Skip("option balance is off")
    shares = subject.shares(case)
    steps = [len(reading.steps) for reading in shares.readings]
    if max(steps) - min(steps) > (subject.options.balance == "within-one"):
        summary = f"ranks take from {min(steps)} to {max(steps)} steps"
        raise Violation("unbalanced", summary, [f"steps by rank: {steps}"], shares.rows())


@law(
    "partition.process",
    splits(most_ranks=INTERPRETERS, every_pair=False),
    needs=["partition.cover", "partition.disjoint"],
    hosts=hosts,
)
def process(subject: Partitioned, case: Split) -> None:
    """Cover and disjointness hold across interpreters with different hash and global seeds."""
    shares = subject.shares(case, apart=True)
    shares.require_cover()
    shares.require_disjoint()


@law("partition.resume", splits(every_pair=False, cuts=True), hosts=hosts)
def resume(subject: Partitioned, case: Split) -> None:
    """Saving every rank at one step and restoring them all loses and repeats nothing."""
    subject.shares(case, restart=True).require_same_after_restart()
