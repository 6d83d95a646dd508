"""`--shard K/N`: every Nth law of all subjects, for one machine of several."""

import dataclasses
import hashlib
import itertools
import json
import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from feedcheck.core import CannotJudge
from feedcheck.core.redaction import Secrets
from feedcheck.runner.results import Report, Result, Shard
from feedcheck.runner.settings import Request

_MOST = 10_000
Runner = Callable[[Sequence[Request]], Report]


def parse(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if not (found and 1 <= int(found[1]) <= int(found[2]) <= _MOST):
        raise CannotJudge(
            f"--shard takes K/N, with K from 1 to N and N up to {_MOST:,}, not {text!r}."
        )
    return int(found[1]), int(found[2])


def run_shard(text: str, requests: Sequence[Request], run: Runner) -> Report:
    number, count = parse(text)
    places = itertools.count()
    own = {
        whole: [law for law in whole.laws if next(places) % count == number - 1]
        for whole in requests
    }
    report = run([dataclasses.replace(whole, laws=laws) for whole, laws in own.items() if laws])
    wholes = [whole for whole, laws in own.items() for _ in laws]
    results = [
        result if report.interrupted else _as_in_a_whole_run(result, whole, own[whole], run)
        for result, whole in zip(report.results, wholes, strict=True)
    ]
    work = [
        [each.name, Secrets(each.options).options, [law.id for law in each.laws]]
        for each in requests
    ]
    split = hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()[:12]
    return replace(report, results=results, shard=Shard(number, count, split))


def _as_in_a_whole_run(
    result: Result, whole: Request, own: Sequence[object], run: Runner
) -> Result:
    """A law may go wrong for the fault of one that it relies on, and that another shard has."""
    law = whole.contract.law(result.law)
    premises = [] if whole.named else [each.id for each in whole.contract.premises(law)]
    relied_on = [each for each in whole.laws if each.id in (*premises, *law.after)]
    if result.status in ("fail", "error") and any(each not in own for each in relied_on):
        result = run([dataclasses.replace(whole, laws=[*relied_on, law])]).results[-1]
    # If it held, only the join can tell whether it is blocked. One that is off never is.
    return replace(result, needs=premises if result.cases or result.versions else [])
