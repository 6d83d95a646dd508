"""What every law of `job` has in common."""

import hashlib
from collections.abc import Callable
from typing import Any

from feedcheck.core import Host, Law, law
from feedcheck.suites.job import kill_points
from feedcheck.suites.job.cases import Options
from feedcheck.suites.job.required_cases import cases
from feedcheck.toolkit import rank_environment

RUNS = cases(kill_points.whole_run, share=0.05)
KILLS = cases(kill_points.single_kills, share=0.3)


def _own_process(options: Options) -> list[Host]:
    """A process in which nothing computes, since a fork of that could hang.

    It imports what its command imports, so each command has one to itself.
    """
    variables = {"FEEDCHECK_FORKS": hashlib.sha256(repr(options.command).encode()).hexdigest()[:8]}
    if options.ranks > 1 and not options.command:
        variables |= rank_environment(0, options.ranks)
    return [Host(environment=variables, one_process=True)]


def job_law(id: str, cases: Any, **more: Any) -> Callable[[Callable[[Any, Any], None]], Law]:
    return law(id, cases, hosts=_own_process, **more)
