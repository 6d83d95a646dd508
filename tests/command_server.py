"""Runs the feedcheck command for the tests, each time in a fork of this process.

Importing feedcheck takes longer than most of the commands that the tests run, so this program
imports it once. Each line of standard input is a JSON request. The answer is two lines: the
fork's process id, and then its exit code.
"""

import gc
import importlib
import json
import os
import runpy
import sys

from feedcheck.suites import CONTRACTS


def import_what_most_commands_need():
    for name in ("cli.certify", "cli.replay", *(f"suites.{each}" for each in CONTRACTS)):
        importlib.import_module(f"feedcheck.{name}")
    # The garbage collector would otherwise copy every page of these modules into each fork.
    gc.freeze()


def run_command(request):
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    for number, path in enumerate([os.devnull, request["stdout"], request["stderr"]]):
        with open(path, "wb" if number else "rb") as file:
            os.dup2(file.fileno(), number)
    sys.argv[1:] = request["arguments"]
    runpy.run_module("feedcheck", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    import_what_most_commands_need()
    for line in sys.stdin:
        if (pid := os.fork()) == 0:
            run_command(json.loads(line))
            sys.exit()
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
