"""The command line."""

import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from feedcheck.cli.arguments import parse


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    # SIGTERM is handled like Ctrl-C, so that a cancelled CI job still cleans up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    words = [*(sys.argv[1:] if argv is None else argv)]
    arguments = parse(words)
    try:
        # These imports come after parsing, so that --help is quick.
        from feedcheck.core import CannotJudge
        from feedcheck.core.redaction import Secrets
        from feedcheck.reports.text import printable

        try:
            command = importlib.import_module(f"feedcheck.cli.{arguments.command}")
            return int(command.run(arguments))
        except CannotJudge as error:
            message = Secrets({"command": words}).hide(str(error))
            print(printable(f"feedcheck: {message}"), file=sys.stderr)
    except KeyboardInterrupt:
        print("feedcheck: interrupted", file=sys.stderr)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception:
        # Python would exit with 1 here, but that code means that a law failed.
        sys.excepthook(*sys.exc_info())
    return 2
