"""Checks that a child process really imported the package versions that `--with` asked for."""

import functools
import os
import sys
from importlib import metadata
from pathlib import Path

from feedcheck.core.exceptions import CannotJudge

OVERLAYS_VARIABLE = "FEEDCHECK_OVERLAYS"


def overlay_folders() -> list[str]:
    """Return the folders that `--with` has put ahead of the installed packages."""
    return [*filter(None, os.environ.get(OVERLAYS_VARIABLE, "").split(os.pathsep))]


def overlaid_versions() -> dict[str, str]:
    """Return the versions of the `--with` packages in use. Raise if another copy was imported."""
    versions = {}
    for folder, package, version, modules in _overlays():
        for name in modules & sys.modules.keys():
            file = getattr(sys.modules[name], "__file__", None)
            if file and not Path(file).is_relative_to(folder):
                raise CannotJudge(
                    f"--with gave {package} {version}, but {name} was imported from {file}. Is "
                    f"that folder first on sys.path, or does the release lack {name}/__init__.py?"
                )
            versions[package] = version
    return versions


@functools.cache
def _overlays() -> list[tuple[str, str, str, set[str]]]:
    """The folder, name, version and top-level modules of each overlaid distribution."""
    return [
        (folder, each.name, each.version, {f.parts[0].partition(".")[0] for f in each.files or ()})
        for folder in overlay_folders()
        for each in metadata.distributions(path=[folder])
    ]
