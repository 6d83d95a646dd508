"""Lists the releases of a package, from the index that the user's installer is set up for."""

import os
import re
import shutil
import subprocess
import sys

from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from feedcheck.core import CannotJudge
from feedcheck.releases.overlays import has_pip, installer_cause


def releases_of(package: str) -> list[Version]:
    """Return the releases that support this Python, oldest first, without pre-releases."""
    try:
        canonicalize_name(package, validate=True)
    except InvalidName:
        raise CannotJudge(f"--package takes a name, such as grain, not {package!r}.") from None
    if has_pip():
        pip = [sys.executable, "-P", "-m", "pip"]
    elif uv := shutil.which("uv"):  # uv cannot list releases, so it runs pip.
        pip = [uv, "tool", "run", "--python", sys.executable, "pip"]
    else:
        raise CannotJudge("bisect needs pip or uv, and there is neither. Run: python -m ensurepip")
    command = [*pip, "index", "versions", "--no-input", "--disable-pip-version-check", package]
    # pip prints the list as a log message, which quiet mode would hide.
    environment = {**os.environ, "PIP_QUIET": "0"}
    if not has_pip() and (index := os.getenv("UV_DEFAULT_INDEX") or os.getenv("UV_INDEX_URL")):
        environment["PIP_INDEX_URL"] = index
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", env=environment
    )
    listed = re.search(r"^Available versions: (.*)$", done.stdout, re.MULTILINE)
    if done.returncode or not listed:
        raise CannotJudge(
            f"the releases of {package} could not be listed:\n{installer_cause(done.stderr)}"
        )
    return sorted(
        {Version(version.public) for text in listed[1].split(", ") if (version := parsed(text))}
    )


def parsed(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None
