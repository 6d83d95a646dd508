"""`feedcheck bisect`, which finds the release of a package that broke or fixed a case."""

import dataclasses
from argparse import Namespace

from msgspec.structs import replace
from packaging.utils import canonicalize_name
from packaging.version import Version

from feedcheck.cli import running
from feedcheck.cli.config import Config
from feedcheck.cli.progress import say
from feedcheck.cli.replay import case_with_secrets
from feedcheck.core import CannotJudge
from feedcheck.core.phrases import counted, unknown
from feedcheck.releases.bisection import find_change
from feedcheck.releases.faults import find_fault, verdict
from feedcheck.releases.index import parsed, releases_of
from feedcheck.releases.overlays import NotInstallable
from feedcheck.reports.text import one_line
from feedcheck.runner.results import Report, Result
from feedcheck.runner.status import Findings, Policy, result_of


def run(arguments: Namespace) -> int:
    tester = _ReleaseTester(arguments)
    package, releases = arguments.package, tester.releases
    bounds = {
        tester.position(flag, text): shows
        for flag, text, shows in (("--bad", arguments.bad, True), ("--good", arguments.good, False))
        if text is not None
    }
    if arguments.bad and arguments.good and len(bounds) < 2:
        raise CannotJudge("--good and --bad are the same release.")
    say(f"{package} has {counted(len(releases), 'release')}, from {releases[0]} to {releases[-1]}")
    for position, claimed in bounds.items():
        if tester.shows(position) is not claimed:
            flag = "--bad" if claimed else "--good"
            found = verdict(tester.results[position])
            return tester.conclude(f"With {flag} {releases[position]}, the fault {found}.", 2)
    pair = find_change(
        len(releases), tester.shows, [*bounds, *tester.hints()], bounded=len(bounds) == 2
    )
    if pair is None:
        given = {verdict(result) for result in tester.results.values()} - {"could not be tried"}
        everywhere = (
            f"the fault {given.pop()} on every release tried"
            if given
            else "no release could be tried"
        )
        return tester.conclude(f"No change was found: {everywhere}.", 2)
    older, newer = (f"{package} {releases[position]}" for position in pair)
    what, before = ("break", "does not show") if tester.shows(pair[1]) else ("fix", "shows")
    if pair[1] - pair[0] > 1:
        return tester.conclude(f"The {what} is after {older} and at or before {newer}.", 0)
    return tester.conclude(f"{newer} is the {what}: the fault {before} on {older}.", 0)


class _ReleaseTester:
    """Replays the case on releases of the package, and remembers each result."""

    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments
        self._settings = running.settings_from(arguments, Config(), keep_cases=False, survey=True)
        self._fault = find_fault(arguments.case, lambda path: case_with_secrets(path, arguments))
        self._package = canonicalize_name(arguments.package)
        # The --with packages are installed first, so that an error there is not blamed on a
        # release.
        running.with_overlays(self._settings, arguments)
        self.releases = releases_of(arguments.package)
        self.results: dict[int, Result] = {}
        self._report = Report(results=[], seed=0, profile=self._settings.profile)

    def position(self, flag: str, text: str) -> int:
        if (version := parsed(text)) not in self.releases:
            names = map(str, reversed(self.releases))
            raise CannotJudge(f"{flag}: {unknown(f'{self._package} release', text, names)}")
        return self.releases.index(version)

    def hints(self) -> list[int]:
        if self._arguments.bad and self._arguments.good:
            return []
        tried = {canonicalize_name(name): texts for name, texts in self._fault.tried.items()}
        versions = [
            Version(v.public) for text in tried.get(self._package, []) if (v := parsed(text))
        ]
        return [self.releases.index(version) for version in versions if version in self.releases]

    def shows(self, position: int) -> bool | None:
        if position not in self.results:
            pin = f"{self._package}=={self.releases[position]}"
            result = self.results[position] = self._try(pin)
            reason = result.reason.partition("\n")[0]
            say(one_line(f"{pin:<28} {verdict(result)}{f': {reason}' if reason else ''}"))
        return {"fail": True, "pass": False}.get(self.results[position].status)

    def conclude(self, conclusion: str, exit_code: int) -> int:
        ordered = sorted(self.results)
        if skipped := [str(self.releases[each]) for each in ordered if self.shows(each) is None]:
            say(f"These releases could not be tried: {', '.join(skipped)}")
        say(conclusion)
        report = replace(self._report, results=[self.results[each] for each in ordered])
        return running.write_reports(self._arguments, report, exit_code)

    def _try(self, pin: str) -> Result:
        wanted = dataclasses.replace(
            self._fault.request, name=f"{self._fault.request.name} with {pin}"
        )
        try:
            settings = running.with_overlays(self._settings, self._arguments, pin)
        except NotInstallable as error:
            reason = "it does not install\n" + str(error)
            return result_of(Findings(error=reason), Policy(), wanted.name, wanted.laws[0].id)
        report = running.run_with_progress([wanted], settings, verdicts=False)
        if report.interrupted:
            raise KeyboardInterrupt
        result = report.results[0]
        imported = {canonicalize_name(name) for name in result.versions}
        if result.status in ("pass", "fail") and self._package not in imported:
            raise CannotJudge(
                f"this case does not import {self._package}. Name a package that it uses."
            )
        common = {k: v for k, v in report.versions.items() if canonicalize_name(k) != self._package}
        seconds = self._report.seconds + report.seconds
        self._report = replace(report, versions=common, seconds=seconds)
        return result
