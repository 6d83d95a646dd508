"""The reduce laws. Each compares one kind of split with one batch on one rank."""

import hashlib

from msgspec.structs import replace

from feedcheck.core import Host, SetAside, Violation, law
from feedcheck.suites.reduce.cases import Batching, Options
from feedcheck.suites.reduce.launcher import ENVIRONMENT
from feedcheck.suites.reduce.results import require_same_result
from feedcheck.suites.reduce.splits import splits
from feedcheck.suites.reduce.subject import Reduction
from feedcheck.suites.reduce.updates import require_same_update


def _own_process(options: Options) -> list[Host]:
    """Ask for a process that never computes, since the runs are forked from it."""
    command = hashlib.sha256(repr(options.command).encode()).hexdigest()[:8]
    return [Host(environment=ENVIRONMENT | {"FEEDCHECK_FORKS": command}, one_process=True)]


def _unless_named(options: Options) -> str:
    if options.same_for:
        return ""
    return (
        "no parameter was named that must not change the result; name one with --set same_for=NAME"
    )


def _compare(subject: Reduction, case: Batching) -> None:
    is_training = subject.profile(case.params).is_training
    require_same = require_same_update if is_training else require_same_result
    require_same(subject, case, subject.truth(case), subject.run_under_test(case))


@law("reduce.batches", splits("batches"), hosts=_own_process, main=True)
def batches(subject: Reduction, case: Batching) -> None:
    """An evaluation's result does not depend on the batch size, also when the last batch is
    short."""
    _compare(subject, case)


@law("reduce.accumulate", splits("accumulate"), hosts=_own_process, main=True)
def accumulate(subject: Reduction, case: Batching) -> None:
    """An update is the same in one batch and in accumulated micro-batches, also when an epoch
    ends with fewer of them."""
    _compare(subject, case)


@law("reduce.ranks", splits("ranks"), hosts=_own_process, main=True)
def ranks(subject: Reduction, case: Batching) -> None:
    """The result or the update is the same on 1, 2 and 3 ranks, also when they do not divide the
    records."""
    try:
        _compare(subject, case)
    except Violation as violation:
        if violation.kind != "hung" and not subject.sabotaged:
            _require_one_rank_to_be_right(subject, case)
        raise


def _require_one_rank_to_be_right(subject: Reduction, case: Batching) -> None:
    alone = replace(case, ranks=1)
    if subject.has_one_window(case.params):
        alone = replace(alone, batch_size=case.batch_size * case.ranks)
    try:
        _compare(subject, alone)
    except Violation:
        subject.not_reached("ranks together with batches that are already wrong on one rank")
        raise SetAside("these batches are already wrong on one rank") from None


@law("reduce.settings", splits("settings"), hosts=_own_process, off=_unless_named)
def settings(subject: Reduction, case: Batching) -> None:
    """The result or the update is the same for each value of the parameters that option same_for
    names."""
    _compare(subject, case)
