"""`feedcheck.certify`, which tests a subject from Python."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

from feedcheck.core.addresses import address_of
from feedcheck.releases.hints import add_hints
from feedcheck.runner.capacity import default_jobs
from feedcheck.runner.in_process import InProcess
from feedcheck.runner.results import Report
from feedcheck.runner.schedule import run
from feedcheck.runner.settings import Request, Settings, command_request, project_root, request


def certify(
    contract: str,
    subject: Any,
    *,
    laws: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    known: Sequence[Mapping[str, str]] = (),
    profile: str = "default",
    seed: int = 0,
    timeout: float = 60.0,
    budget: float | None = None,
    keep_cases: bool = True,
    strict: bool = False,
    tier: str = "all",
    jobs: int | None = None,
) -> Report:
    """Test `subject` against the laws of `contract`, and return the report. Nothing is printed.

    A function, class or partial runs in this process. A string such as "loaders.py:make" runs in
    child processes, as it does from the command line. So does a training script's command, which is
    given as a list of words.

    Each item of `known` has a `law`, a `kind` and a `reason`. With `keep_cases=False`, saved cases
    are neither read nor written. `strict`, `tier` and `jobs` work like the flags of the same names.
    Wrong arguments raise `CannotJudge`.
    """
    jobs = default_jobs() if jobs is None else jobs
    settings = Settings(profile, seed, timeout, budget, jobs, keep_cases=keep_cases, strict=strict)
    wanted = request_for(contract, subject, laws, options, known).in_tier(tier)
    in_children = isinstance(subject, str) or is_command(subject)
    report = run([wanted], settings, worker=None if in_children else InProcess(subject))
    add_hints(report.results, [wanted])
    return report


def is_command(subject: Any) -> bool:
    return isinstance(subject, list | tuple)


def request_for(
    contract: str,
    subject: Any,
    laws: Sequence[str],
    options: Mapping[str, Any] | None,
    known: Sequence[Mapping[str, str]],
) -> Request:
    laws = [laws] if isinstance(laws, str) else laws
    if is_command(subject):
        return command_request(contract, subject, laws=laws, options=options, known=known)
    asked = functools.partial(request, contract, laws=laws, options=options, known=known)
    if isinstance(subject, str):
        return asked(subject)
    if address := address_of(subject):
        return asked(str(address), name=str(address.relative(project_root())))
    return asked(_label(subject), loadable=False)


def _label(subject: Any) -> str:
    """Return a name that is the same in every run, for a subject that cannot be imported."""
    if isinstance(subject, functools.partial):
        simple = (bool, int, float, str, type(None))
        bound = [f"{k}={v!r}" for k, v in subject.keywords.items() if isinstance(v, simple)]
        return f"{_label(subject.func)}({', '.join(bound)})"
    named = subject if hasattr(subject, "__qualname__") else type(subject)
    code = getattr(named, "__code__", None)
    place = os.path.relpath(code.co_filename, project_root()) if code else named.__module__
    return f"{place}:{named.__qualname__}"
