"""Tells which frameworks are installed, and their versions, without importing them."""

import functools
import importlib.util
import itertools
import os
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from feedcheck.core.requested_versions import overlaid_versions

# This maps each module to the feedcheck extra that installs it.
EXTRAS = {
    "accelerate": "accelerate",
    "datasets": "datasets",
    "flax": "jax",
    "grain": "grain",
    "jax": "jax",
    "jaxlib": "jax",
    "keras": "keras",
    "lhotse": "lhotse",
    "lightning_fabric": "lightning",
    "litdata": "litdata",
    "megatron.energon": "energon",
    "numpy": "numpy",
    "pytorch_lightning": "lightning",
    "streaming": "streaming",
    "tensorflow": "tensorflow",
    "torch": "torch",
    "torchdata": "torch",
    "transformers": "trl",
    "trl": "trl",
    "webdataset": "webdataset",
}
# This maps a module to its distribution, where the two names differ.
_PACKAGES = {
    "lightning_fabric": "pytorch-lightning",
    "megatron.energon": "megatron-energon",
    "pytorch_lightning": "pytorch-lightning",
    "streaming": "mosaicml-streaming",
}
# These versions were imported by the rank processes. This process may not have imported them.
versions_in_ranks: dict[str, str | None] = {}


def installed(module: str) -> bool:
    try:
        spec = importlib.util.find_spec(module)
    except ModuleNotFoundError:  # The parent package is not installed.
        return False
    # A mere folder of that name, such as a project's datasets/, is not the framework.
    return spec is not None and spec.origin is not None


def installed_version(package: str, in_front: str | None = None) -> str | None:
    """Return a package's version from its metadata. `in_front` is a PYTHONPATH to search first."""
    folders = [*(in_front.split(os.pathsep) if in_front else ()), *sys.path]
    package = _PACKAGES.get(package, package)
    # TensorFlow's CPU build is distributed as tensorflow-cpu.
    for folder, name in itertools.product(folders, (package, f"{package}-cpu")):
        for distribution in metadata.distributions(name=name, path=[folder]) if package else ():
            return distribution.version
    return None


def missing(modules: Sequence[str], in_front: str | None = None) -> str | None:
    """Return advice on the first of these modules that is not installed, or None if all are."""
    absent = (
        name for name in modules if not installed(name) and not installed_version(name, in_front)
    )
    return next(map(advice_on_missing, absent), None)


def advice_on_missing(module: str) -> str:
    top = module if module in EXTRAS else module.partition(".")[0]
    if top in EXTRAS and not installed(top):
        return f"{top} is not installed. Install its extra: pip install 'feedcheck[{EXTRAS[top]}]'"
    return f"Check the name {module}, or install what provides it beside feedcheck."


def imported_versions(subject: Any) -> dict[str, str]:
    """Return the versions of the imported frameworks, and of the subject's own package."""
    own = str(getattr(subject, "__module__", "")).partition(".")[0]
    imported = [name for name in [*EXTRAS, own] if name in sys.modules]
    found = {_PACKAGES.get(name, name): version_of(name) for name in imported}
    found = versions_in_ranks | found | overlaid_versions()
    return {name: version for name, version in found.items() if version and name != "feedcheck"}


@functools.cache
def version_of(module: str) -> str | None:
    """Return an imported module's version, from the metadata next to its files.

    The environment's metadata could be wrong, because another release may be first on the path.
    """
    imported = sys.modules[module]
    file = getattr(imported, "__file__", None)
    if file is None:
        return None
    folder = Path(file).parents[module.count(".")]
    if hasattr(imported, "__path__"):  # A package's file is its __init__.py, one level deeper.
        folder = folder.parent
    package = _PACKAGES.get(module, module)
    for distribution in metadata.distributions(name=package, path=[str(folder)]):
        return distribution.version
    version = getattr(imported, "__version__", None)
    return version if isinstance(version, str) else None
