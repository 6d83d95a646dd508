"""The commands and their flags. This module does not import the engine, so --help is quick."""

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
  0  every subject was tested and passed (replay, reproduce: the fault does not show)
  1  a law failed (replay, reproduce: the fault shows)
  2  feedcheck could not give a verdict, or the command was wrong; the message says why"""


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib import metadata

        print(f"feedcheck {metadata.version('feedcheck')}")
        parser.exit()


class _Parser(argparse.ArgumentParser):
    """A parser that hides secrets in its errors, which quote the words that it does not know."""

    words: Sequence[str] = ()

    def error(self, message: str) -> NoReturn:
        from feedcheck.core.redaction import Secrets

        super().error(Secrets({"command": list(self.words)}).hide(message))


class _Command(_Parser):
    """The parser of one command. It accepts flags and subjects in any order."""

    _parsing = False

    def parse_known_args(  # type: ignore[override]
        self, args: Sequence[str] | None = None, namespace: argparse.Namespace | None = None
    ) -> tuple[argparse.Namespace, list[str]]:
        if self._parsing:
            return super().parse_known_args(args, namespace)
        self._parsing, self.words = True, args or ()
        return self.parse_known_intermixed_args(args, namespace)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Parse the command line. The words after `--` are the command of a training job."""
    end = argv.index("--") if "--" in argv else 0
    has_command = end > 1 and argv[0] in ("certify", "replay", "bisect", "record")
    top = parser()
    top.words = argv
    arguments = top.parse_args(argv[:end] if has_command else argv)
    arguments.job_command = argv[end + 1 :] if has_command else None
    return arguments


def parser() -> _Parser:
    top = _Parser(
        prog="feedcheck",
        description="Find the bugs that silently lose, repeat or reorder training data.",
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

    init = command("init", "write an example to start from, and list it in pyproject.toml")
    init.add_argument(
        "framework",
        nargs="?",
        metavar="FRAMEWORK",
        help="torchdata, grain, torch, datasets, tensorflow or python for a loader (default: the "
        "first that is installed); lightning for a training job; mix or reduce for that contract",
    )

    certify = command("certify", "test your loader or your training script")
    certify.epilog = (
        "To test a training script, give its command after --, as in: feedcheck certify job -- "
        "python train.py {folder}. feedcheck replaces {folder} with a folder for checkpoints."
    )
    certify.add_argument(
        "contract",
        nargs="?",
        metavar="CONTRACT",
        help="the set of laws (rules) to test, such as resume or job; `feedcheck laws` lists them "
        "(default: the subjects under [tool.feedcheck] in pyproject.toml)",
    )
    certify.add_argument(
        "subjects",
        nargs="*",
        metavar="SUBJECT",
        help="the function or class to test, as path.py:name or module:name",
    )
    _add_search_flags(certify)
    _add_run_flags(certify)

    record = command("record", "run a training job, and keep a log of it for `audit`")
    record.usage = "feedcheck record [--checkpoints FOLDER] FOLDER -- COMMAND ..."
    record.add_argument(
        "folder",
        metavar="FOLDER",
        help="where to write the log; use the same folder at each restart",
    )
    record.add_argument(
        "--checkpoints",
        metavar="FOLDER",
        help="the checkpoint folder, if the job saves without torch, safetensors, DCP or Keras",
    )

    audit = command("audit", "check the log of a real training run for lost or repeated data")
    audit.add_argument(
        "folder",
        metavar="FOLDER",
        help="the log folder that was given to `record`, or named by FEEDCHECK_LOG",
    )
    audit.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="OPTION=VALUE",
        help="set an option; `feedcheck laws audit` lists them (repeatable)",
    )
    audit.add_argument(
        "--law", action="append", default=[], metavar="ID", help="test only this law (repeatable)"
    )
    audit.add_argument(
        "--against",
        metavar="FOLDER",
        help="compare with the log of an uninterrupted run, or of the loader alone",
    )
    audit.add_argument(
        "--strict", action="store_true", help="treat a log that has no epochs as an error"
    )
    _add_report_flags(audit)

    survey = command("survey", "test the data loading libraries that are installed")
    survey.add_argument(
        "contracts", nargs="*", metavar="CONTRACT", help="the contracts to test (default: all)"
    )
    survey.add_argument(
        "--adapter",
        action="append",
        default=[],
        metavar="TEXT",
        help="test only the bundled adapters that have this text in their name (repeatable)",
    )
    _add_search_flags(survey)
    _add_run_flags(survey)

    replay = command("replay", "run a saved failing case again")
    replay.epilog = "Secrets are never saved in a case. Supply them as in: CASE.json -- COMMAND"
    replay.add_argument("case", metavar="CASE.json", help="a file from .feedcheck/cases/")
    replay.add_argument(
        "--script",
        metavar="FILE",
        help="also write a program that shows the fault without feedcheck",
    )
    _add_run_flags(replay)

    reproduce = command("reproduce", "see which known bugs your installed libraries have")
    reproduce.add_argument(
        "id", nargs="?", metavar="ID", help="one bug from the catalogue (default: all)"
    )
    _add_run_flags(reproduce)

    bisect = command("bisect", "find the release of a package that broke or fixed a saved case")
    bisect.add_argument(
        "case", metavar="CASE.json|ID", help="a saved case, or the id of a bug in the catalogue"
    )
    bisect.add_argument(
        "--package", required=True, metavar="NAME", help="the package whose releases are tried"
    )
    bisect.add_argument(
        "--good", metavar="VERSION", help="a release on which the fault does not show"
    )
    bisect.add_argument("--bad", metavar="VERSION", help="a release on which the fault shows")
    _add_run_flags(bisect)

    report = command("report", "merge JSON reports, and write the result in any format")
    report.add_argument(
        "reports", nargs="+", metavar="REPORT.json", help="a file that --json wrote"
    )
    _add_report_flags(report)

    laws = command("laws", "list each contract's laws and options")
    laws.add_argument("contract", nargs="?", metavar="CONTRACT", help="list only this contract")
    return top


def _add_search_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("search").add_argument
    add("--law", action="append", default=[], metavar="ID", help="test only this law (repeatable)")
    add(
        "--tier",
        metavar="all|restart",
        help="restart tests only the laws that a restarted job relies on (default: all)",
    )
    add(
        "--set",
        action="append",
        default=[],
        metavar="OPTION=VALUE",
        help="set an option; `feedcheck laws CONTRACT` lists them (repeatable)",
    )
    add(
        "--profile",
        metavar="quick|default|thorough",
        help="how long to search: up to 3, 30 or 300 s a law, after its required cases",
    )
    add("--seed", metavar="N", help="the seed for generated cases, or 'random' (default: 0)")
    add(
        "--budget",
        type=float,
        metavar="SECONDS",
        help="the most time to spend on one subject (default: no limit)",
    )
    add("--shard", metavar="K/N", help="run only part K of N; `feedcheck report` joins the parts")
    add(
        "--strict",
        action="store_true",
        default=None,
        help="treat it as an error if a known failure is gone, or if a law is skipped because a "
        "framework or a device is missing",
    )


def _add_run_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("processes").add_argument
    add(
        "--jobs",
        type=int,
        metavar="N",
        help="how many laws to run at once (default: one for each CPU)",
    )
    add(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="how long one call into your code may take (default: 60)",
    )
    add(
        "--with",
        dest="requirements",
        action="append",
        default=[],
        metavar="REQUIREMENT",
        help="use this release, wheel or checkout of a package, such as grain==0.2.12 (repeatable)",
    )
    _add_report_flags(command)


def _add_report_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("reports").add_argument
    add("-v", "--verbose", action="store_true", help="show every law, and how far it was tested")
    for form, name in REPORT_FORMS.items():
        add(f"--{form}", metavar="FILE", help=f"write the report as {name}")
