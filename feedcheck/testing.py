"""pytest support, which makes one test for each law. It needs no plugin."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pytest

from feedcheck.api import is_command, request_for
from feedcheck.core import Law
from feedcheck.core.addresses import load
from feedcheck.releases.hints import add_hints
from feedcheck.reports.terminal import explanation
from feedcheck.runner.in_process import InProcess
from feedcheck.runner.plan import Plan
from feedcheck.runner.results import Result
from feedcheck.runner.saved_cases import CaseStore
from feedcheck.runner.second_pass import finish_law
from feedcheck.runner.settings import Settings
from feedcheck.runner.workers import Dispatcher


class StaleKnownFailure(UserWarning):
    """The saved case of a known failure now passes."""


class LawCheck:
    """The `law` argument of a test, which stands for one law on one subject."""

    def __init__(self, law: Law, subject: Any, plan: Callable[[], Plan]) -> None:
        self.id = law.id
        self._law = law
        self._subject = subject
        self._plan = plan

    def __repr__(self) -> str:
        return f"<law {self.id}>"

    def check(self) -> Result:
        """Run the law in this process. The test passes, fails, skips, or xfails if known."""
        __tracebackhide__ = True
        target = load(self._subject) if isinstance(self._subject, str) else self._subject
        plan = self._plan()
        # A test that is run again, as by pytest-rerunfailures, must test the law again.
        for task in plan.tasks_of(self._law):
            task.found = None
        with contextlib.closing(InProcess(target)) as worker:
            result = finish_law(plan, self._law, Dispatcher(worker))
        for known in result.stale:
            message = f"{self.id} no longer fails with kind {known.kind}: remove it from `known`"
            warnings.warn(message, StaleKnownFailure, stacklevel=2)
        if result.status == "skipped":
            pytest.skip(f"{self.id}: {result.reason}")
        if result.status == "known":
            pytest.xfail(f"{self.id}: {result.reason}")
        if result.status != "pass":
            add_hints([result], [plan.request])
            failure = pytest.fail.Exception("\n".join(explanation(result)), pytrace=False)
            # With this traceback, --pdb opens in the law, or where the subject raised.
            cause = worker.violation and (worker.violation.__cause__ or worker.violation)
            raise failure.with_traceback(cause.__traceback__ if cause else None)
        return result


def parametrize_with_laws(
    contract: str,
    subject: Any,
    *,
    laws: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    known: Sequence[Mapping[str, str]] = (),
    profile: str = "default",
    seed: int = 0,
    timeout: float = 60.0,
    keep_cases: bool = True,
    strict: bool = False,
    tier: str = "all",
) -> pytest.MarkDecorator:
    """Run the decorated test once for each law. The test must call `law.check()`.

    The arguments are those of `certify`. A law is skipped for a failed prerequisite only if that
    prerequisite's test has already run in this process. A test that is selected alone always runs.
    """
    settings = Settings(
        profile, seed, timeout, keep_cases=keep_cases, strict=strict, skips_unavailable=True
    )
    wanted = request_for(contract, subject, laws, options, known).in_tier(tier)

    @functools.cache
    def plan() -> Plan:
        store = CaseStore(settings.root, timeout) if keep_cases else None
        return Plan(wanted, settings, store, in_process=True)

    if isinstance(subject, str) or is_command(subject):
        subject = str(wanted.address)
    checks = [pytest.param(LawCheck(law, subject, plan), id=law.id) for law in wanted.laws]
    return pytest.mark.parametrize("law", checks)
