"""In a child: making sure that what `--with` put in front is what was really imported."""

import os
import sys
from importlib import metadata
from pathlib import Path

from feedcheck.core import CannotJudge

OVERLAYS_VARIABLE = "FEEDCHECK_OVERLAYS"


def overlaid_versions() -> dict[str, str]:
    """The overlaid distributions that are in use. One that lost to another copy is an error."""
    versions = {}
    for folder in filter(None, os.environ.get(OVERLAYS_VARIABLE, "").split(os.pathsep)):
        for distribution in metadata.distributions(path=[folder]):
            own = {file.parts[0].partition(".")[0] for file in distribution.files or ()}
            for name in own & sys.modules.keys():
                file = getattr(sys.modules[name], "__file__", None)
                if file and not Path(file).is_relative_to(folder):
                    raise CannotJudge(
                        f"--with gave {distribution.name} {distribution.version}, but {name} was "
                        f"imported from {file}. Is that folder first on sys.path, or does the "
                        f"release lack {name}/__init__.py?"
                    )
                versions[distribution.name] = distribution.version
    return versions
