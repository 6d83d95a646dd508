"""`feedcheck record`."""

import os
import signal
from argparse import Namespace

from feedcheck import watch
from feedcheck.core import CannotJudge
from feedcheck.training_log.writer import LOG_VARIABLE
from feedcheck.watch import recorder


def run(arguments: Namespace) -> int:
    """This process becomes the command, which so gets its signals and gives its exit code."""
    if not (command := arguments.job_command):
        raise CannotJudge("there is no command. Write: feedcheck record FOLDER -- python train.py")
    environment = os.environ | watch.variables(f"{recorder.__name__}:start")
    environment[LOG_VARIABLE] = os.path.abspath(arguments.folder)
    if arguments.checkpoints:
        environment[recorder.CHECKPOINTS_VARIABLE] = os.path.abspath(arguments.checkpoints)
    # Python ignores these two, and the command would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise CannotJudge(f"cannot run {command[0]}: {error.strerror}.") from None
