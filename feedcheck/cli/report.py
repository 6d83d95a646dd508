"""`feedcheck report`, which merges JSON reports."""

from argparse import Namespace
from pathlib import Path

from feedcheck.cli import running
from feedcheck.runner.saved_reports import merged, read_report


def run(arguments: Namespace) -> int:
    paths = [Path(each) for each in arguments.reports]
    running.check_report_paths(arguments, inputs=paths)
    return running.present(arguments, merged([read_report(path) for path in paths]))
