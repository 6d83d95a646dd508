"""`feedcheck record`, which runs a training job and logs what it learns from."""

import contextlib
import os
import shlex
import signal
import sys
from argparse import Namespace

from feedcheck import watch
from feedcheck.core import CannotJudge
from feedcheck.training_log.writer import LOG_VARIABLE
from feedcheck.watch import recorder


def run(arguments: Namespace) -> int:
    """Replace this process with the command, so that it gets the signals and sets the exit code."""
    if not (command := arguments.job_command):
        raise CannotJudge("there is no command. Write: feedcheck record FOLDER -- python train.py")
    environment = os.environ | watch.variables(f"{recorder.__name__}:start")
    environment[LOG_VARIABLE] = os.path.abspath(arguments.folder)
    if arguments.checkpoints:
        environment[recorder.CHECKPOINTS_VARIABLE] = os.path.abspath(arguments.checkpoints)
    folder = shlex.quote(str(arguments.folder))
    # A full disk or a closed pipe behind stderr must not keep the job from starting.
    with contextlib.suppress(OSError):
        line = f"feedcheck: recording to {folder}. Check the run with: feedcheck audit {folder}"
        print(line, file=sys.stderr, flush=True)
    # Python ignores these two signals, and the command must not inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise CannotJudge(f"cannot run {command[0]}: {error.strerror}.") from None
