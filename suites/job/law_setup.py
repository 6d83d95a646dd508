"""The cases that each group of job laws runs on, and the process that the laws run in."""

import hashlib
from collections.abc import Callable
from typing import Any

from feedcheck.core import Host, Law, law
from feedcheck.suites.job import kill_points, ladders
from feedcheck.suites.job.case_search import cases
from feedcheck.suites.job.cases import Options
from feedcheck.toolkit.rank_runtimes import rank_environment

SHORT_RUNS = cases(kill_points.whole_run, share=0.05)
WHOLE_RUNS = cases(kill_points.whole_run, share=0.05, ladder=ladders.longer_jobs)
SINGLE_KILLS = cases(kill_points.single_kills, share=0.3, ladder=ladders.later_kills)
CHAINS = cases(kill_points.three_kills, share=0.1, ladder=ladders.more_restarts)
TORN_SAVES = cases(kill_points.torn_saves, share=0.2)


def _own_process(options: Options) -> list[Host]:
    """Ask for a process that never trains, since a fork of one that has trained could hang.

    The process imports the libraries of the job's command, so each command gets its own.
    """
    variables = {"FEEDCHECK_FORKS": hashlib.sha256(repr(options.command).encode()).hexdigest()[:8]}
    if options.ranks > 1 and not options.command:
        variables |= rank_environment(0, options.ranks)
    return [Host(environment=variables, one_process=True)]


def job_law(id: str, cases: Any, **more: Any) -> Callable[[Callable[[Any, Any], None]], Law]:
    return law(id, cases, hosts=_own_process, **more)
