"""`feedcheck report`."""

from argparse import Namespace
from pathlib import Path

from feedcheck.cli import running
from feedcheck.cli.progress import say
from feedcheck.reports import terminal
from feedcheck.runner.saved_reports import merged, read_report


def run(arguments: Namespace) -> int:
    paths = [Path(each) for each in arguments.reports]
    running.check_report_paths(arguments, inputs=paths)
    report = merged([read_report(path) for path in paths])
    for result in () if report.survey else report.results:
        say(terminal.status_line(result))
    say(terminal.render(report, with_matrix=report.survey).rstrip())
    return running.write_reports(arguments, report, report.exit_code)
