"""Record a survey for the scoreboard, and write the standalone scripts that the page needs.

    python scripts/scoreboard.py results REPORT.json...
    python scripts/scoreboard.py scripts [ID...]

`results` replaces docs/scoreboard.json. If several reports judge one law on one adapter, the last
report counts. `scripts` writes the script of each entry on the page whose library is installed.
Run scripts/generate_docs.py afterwards.
"""

import argparse
import contextlib
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

import msgspec

from feedcheck.cli.replay import script_for
from feedcheck.fixtures import Fixture, fixtures
from feedcheck.fixtures.regressions import catalogue
from feedcheck.fixtures.scoreboard import Survey, Surveyed, shown_entries
from feedcheck.releases.faults import catalogued
from feedcheck.runner.results import Report, Result
from feedcheck.runner.saved_reports import read_report
from feedcheck.runner.settings import Settings, find_contract
from feedcheck.runner.supervised import Supervised
from feedcheck.suites import CONTRACTS
from feedcheck.toolkit.frameworks import missing

DOCS = Path(__file__).resolve().parents[1] / "docs"
RESULTS = DOCS / "scoreboard.json"
# These contracts run a whole training, which no standalone script repeats.
_WITHOUT_SCRIPTS = ("job", "reduce")


def survey_of(reports: Sequence[Report]) -> Survey:
    """Reduce reports to what the page shows. Exit if one has a failure that is not catalogued."""
    latest = {
        (result.subject, result.law): (result, report)
        for report in reports
        for result in report.results
    }
    laws, adapters = {}, []
    for contract in CONTRACTS:
        ids = [law.id for law in find_contract(contract).laws]
        for fixture in fixtures("adapters", contract):
            judged = [latest[fixture.name, id] for id in ids if (fixture.name, id) in latest]
            judged = [pair for pair in judged if pair[0].status != "skipped"]
            if fixture.library and judged:
                laws[contract] = ids
                adapters.append(_surveyed(contract, fixture, judged))
    return Survey(python=reports[0].versions["python"], laws=laws, adapters=adapters)


def _surveyed(contract: str, fixture: Fixture, judged: Sequence[tuple[Result, Report]]) -> Surveyed:
    results = [result for result, _ in judged]
    for result in results:
        if result.status in ("fail", "error"):
            sys.exit(f"{result.law} on {result.subject}: {result.status}. Catalogue it first.")
    passed = [result.law for result in results if result.status == "pass"]
    return Surveyed(
        contract=contract,
        adapter=fixture.name,
        library=fixture.library,
        version=results[0].versions[fixture.library].partition("+")[0],
        profile=" and ".join(sorted({report.profile for _, report in judged})),
        seed=judged[0][1].seed,
        passed=[law for law in passed if law not in fixture.kept_by_adapter],
        met={
            result.law: sorted({seen.declared.reason for seen in result.known})
            for result in results
            if result.known
        },
    )


def write_scripts(ids: Sequence[str]) -> None:
    """Write these entries' scripts, or all of them, and delete those that the page lacks."""
    shown = shown_entries(msgspec.json.decode(RESULTS.read_bytes(), type=Survey))
    # A script is written from a run of its case, so a case that hangs has none.
    wanted = [e.id for e in shown if e.kind != "hung" and e.contract not in _WITHOUT_SCRIPTS]
    for path in (DOCS / "scripts").glob("*.py"):
        if path.stem not in wanted:
            path.unlink()
    settings = Settings(keep_cases=False, timeout=300)
    entries = sorted((catalogue()[id] for id in ids or wanted), key=lambda entry: entry.subject)
    with contextlib.closing(Supervised(settings, threading.Event())) as worker:
        for entry in entries:
            if absent := missing(entry.needs):
                print(f"{entry.id} was not written: {absent}")
                continue
            script = script_for(catalogued(entry).request, settings, worker)
            (DOCS / "scripts" / f"{entry.id}.py").write_text(script, encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("what", choices=["results", "scripts"])
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    if arguments.what == "scripts":
        write_scripts(arguments.names)
    elif arguments.names:
        survey = survey_of([read_report(Path(name)) for name in arguments.names])
        RESULTS.write_bytes(msgspec.json.format(msgspec.json.encode(survey), indent=1) + b"\n")
    else:
        parser.error("name at least one report")
