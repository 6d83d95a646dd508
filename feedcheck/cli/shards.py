"""`--shard K/N`, which runs every Nth law so that N machines can share a run."""

import dataclasses
import hashlib
import itertools
import json
import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from feedcheck.core import CannotJudge, Law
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
        result if report.interrupted else _with_earlier_laws(result, whole, own[whole], run)
        for result, whole in zip(report.results, wholes, strict=True)
    ]
    work = [
        [each.name, Secrets(each.options).options, [law.id for law in each.laws]]
        for each in requests
    ]
    split = hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()[:12]
    return replace(report, results=results, shard=Shard(number, count, split))


def _with_earlier_laws(result: Result, whole: Request, own: Sequence[Law], run: Runner) -> Result:
    """Rerun a law that failed or gave an error, if another shard has a law in its `after`.

    The law leaves out whatever a failed law in its `after` covers, so it needs their results.
    Prerequisites need no second run, because `feedcheck report` works out which laws they block.
    """
    law = whole.contract.law(result.law)
    after = [each for each in whole.laws if each.id in law.after]
    if result.status not in ("fail", "error") or all(each in own for each in after):
        return result
    needed = [law, *after]
    needed += [prerequisite for each in needed for prerequisite in whole.contract.premises(each)]
    laws = [each for each in whole.laws if each in needed]
    again = run([dataclasses.replace(whole, laws=laws)])
    return next(each for each in again.results if each.law == law.id)
