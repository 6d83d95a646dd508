"""The commands and their flags. Imports nothing of the engine."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

REPORT_FORMS = {
    "json": "JSON",
    "junit": "JUnit XML",
    "markdown": "Markdown",
    "html": "one HTML page",
}

_EXIT_CODES = """exit codes:
  0  every subject was judged, and no law failed or erred (replay, reproduce: no fault shows)
  1  a law failed (replay, reproduce: the fault shows)
  2  could not judge: wrong usage, an error, or a main law that could not be judged"""


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib import metadata

        print(f"feedcheck {metadata.version('feedcheck')}")
        parser.exit()


class _Parser(argparse.ArgumentParser):
    """Its errors repeat the words that it does not know, which may be a command's secrets."""

    words: Sequence[str] = ()

    def error(self, message: str) -> NoReturn:
        from feedcheck.core.redaction import Secrets

        super().error(Secrets({"command": list(self.words)}).hide(message))


class _Command(_Parser):
    """Takes flags and subjects in any order."""

    _parsing = False

    def parse_known_args(  # type: ignore[override]
        self, args: Sequence[str] | None = None, namespace: argparse.Namespace | None = None
    ) -> tuple[argparse.Namespace, list[str]]:
        if self._parsing:
            return super().parse_known_args(args, namespace)
        self._parsing, self.words = True, args or ()
        return self.parse_known_intermixed_args(args, namespace)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """For `certify job`, `record` and a saved case, what follows `--` is the job's command."""
    end = argv.index("--") if "--" in argv else 0
    has_command = argv[:1] == ["certify"] and "job" in argv[:end]
    has_command |= argv[:1] in (["replay"], ["bisect"], ["record"]) and end > 1
    top = parser()
    top.words = argv
    arguments = top.parse_args(argv[:end] if has_command else argv)
    arguments.job_command = argv[end + 1 :] if has_command else None
    return arguments


def parser() -> _Parser:
    top = _Parser(
        prog="feedcheck",
        description="Find the faults that lose, repeat or reorder training data without raising.",
        epilog=_EXIT_CODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    top.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = top.add_subparsers(
        dest="command", required=True, metavar="COMMAND", parser_class=_Command
    )

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    init = command("init", "write a starter factory, and list it in pyproject.toml")
    init.add_argument(
        "framework",
        nargs="?",
        metavar="FRAMEWORK",
        help="torchdata, grain, torch, datasets, tensorflow, python; for a whole job, lightning",
    )

    certify = command("certify", "judge subjects against the laws of a contract")
    certify.epilog = "A job may be a command: feedcheck certify job -- python train.py {folder}"
    certify.add_argument(
        "contract",
        nargs="?",
        metavar="CONTRACT",
        help="such as resume; without it, the subjects under [tool.feedcheck] in pyproject.toml",
    )
    certify.add_argument(
        "subjects", nargs="*", metavar="SUBJECT", help="path.py:name or module:name"
    )
    _add_search_flags(certify)
    _add_run_flags(certify)

    record = command("record", "run a training job, and keep a log of it for `audit`")
    record.usage = "feedcheck record [--checkpoints FOLDER] FOLDER -- COMMAND ..."
    record.add_argument("folder", metavar="FOLDER", help="for the log; the same at each restart")
    record.add_argument(
        "--checkpoints",
        metavar="FOLDER",
        help="where the job saves, if not with torch, safetensors, DCP or Keras",
    )

    audit = command("audit", "judge the log of a real training run")
    audit.add_argument("folder", metavar="FOLDER", help="the one that FEEDCHECK_LOG named")
    audit.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="OPTION=VALUE",
        help="an option; `feedcheck laws audit` lists them (repeatable)",
    )
    audit.add_argument(
        "--law", action="append", default=[], metavar="ID", help="only this law (repeatable)"
    )
    audit.add_argument(
        "--against",
        metavar="FOLDER",
        help="the log of an uninterrupted run, or of the loader alone",
    )
    audit.add_argument("--strict", action="store_true", help="refuse a log that has no epochs")
    _add_report_flags(audit)

    survey = command("survey", "judge the references and the bundled adapters")
    survey.add_argument("contracts", nargs="*", metavar="CONTRACT", help="all, if none is named")
    survey.add_argument(
        "--adapter",
        action="append",
        default=[],
        metavar="TEXT",
        help="only adapters with this in their name",
    )
    _add_search_flags(survey)
    _add_run_flags(survey)

    replay = command("replay", "run a saved case again")
    replay.epilog = "A case holds no secrets. Give them with the command: CASE.json -- COMMAND"
    replay.add_argument("case", metavar="CASE.json")
    replay.add_argument(
        "--script",
        metavar="FILE",
        help="also write a program that shows the fault without feedcheck",
    )
    _add_run_flags(replay)

    reproduce = command("reproduce", "see which catalogued bugs this environment has")
    reproduce.add_argument("id", nargs="?", metavar="ID", help="one regression; all, if left out")
    _add_run_flags(reproduce)

    bisect = command("bisect", "find the release at which a case's verdict changes")
    bisect.add_argument("case", metavar="CASE.json|ID")
    bisect.add_argument("--package", required=True, metavar="NAME", help="the package to vary")
    bisect.add_argument(
        "--good", metavar="VERSION", help="a release on which the fault does not show"
    )
    bisect.add_argument("--bad", metavar="VERSION", help="a release on which it shows")
    _add_run_flags(bisect)

    report = command("report", "merge JSON reports, and write them in any form")
    report.add_argument("reports", nargs="+", metavar="REPORT.json")
    _add_report_flags(report)

    laws = command("laws", "list the laws and the options")
    laws.add_argument("contract", nargs="?", metavar="CONTRACT")
    return top


def _add_search_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("search").add_argument
    add("--law", action="append", default=[], metavar="ID", help="only this law (repeatable)")
    add("--tier", metavar="all|restart", help="restart: only what a restarted job relies on")
    add("--set", action="append", default=[], metavar="OPTION=VALUE", help="an option (repeatable)")
    add("--profile", metavar="quick|default|thorough", help="how long to search")
    add("--seed", metavar="N", help="0 by default; 'random' explores")
    add("--budget", type=float, metavar="SECONDS", help="a hard cap on the time for one subject")
    add("--shard", metavar="K/N", help="only the Kth of N parts; `report` joins them")
    add(
        "--strict",
        action="store_true",
        default=None,
        help="make an error of a stale known failure, and of a skip for want of something here",
    )


def _add_run_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("processes").add_argument
    add("--jobs", type=int, metavar="N", help="child processes at work at once (one a CPU)")
    add("--timeout", type=float, metavar="SECONDS", help="for one call into the subject (60)")
    add(
        "--with",
        dest="requirements",
        action="append",
        default=[],
        metavar="REQUIREMENT",
        help="run against this release, wheel or checkout (repeatable)",
    )
    _add_report_flags(command)


def _add_report_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("reports").add_argument
    add("-v", "--verbose", action="store_true", help="show every law, and how it was judged")
    for form, name in REPORT_FORMS.items():
        add(f"--{form}", metavar="FILE", help=f"write the report as {name}")
