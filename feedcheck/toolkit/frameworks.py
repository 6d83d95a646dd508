"""The frameworks that contracts and adapters use, known here without importing any."""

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

# By module: the extra that installs it.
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
# By module, where its distribution has another name.
_PACKAGES = {
    "lightning_fabric": "pytorch-lightning",
    "megatron.energon": "megatron-energon",
    "pytorch_lightning": "pytorch-lightning",
    "streaming": "mosaicml-streaming",
}
# What the ranks of a runtime imported, which this process itself need not.
versions_in_ranks: dict[str, str | None] = {}


def installed(module: str) -> bool:
    try:
        spec = importlib.util.find_spec(module)
    except ModuleNotFoundError:  # the namespace that it is in
        return False
    # A mere folder of that name, such as a project's datasets/, is not the framework.
    return spec is not None and spec.origin is not None


def installed_version(package: str, in_front: str | None = None) -> str | None:
    """By metadata alone. `in_front` is a PYTHONPATH that a child would search first."""
    folders = [*(in_front.split(os.pathsep) if in_front else ()), *sys.path]
    package = _PACKAGES.get(package, package)
    # TensorFlow's CPU build is a distribution of another name.
    for folder, name in itertools.product(folders, (package, f"{package}-cpu")):
        for distribution in metadata.distributions(name=name, path=[folder]) if package else ():
            return distribution.version
    return None


def missing(modules: Sequence[str], in_front: str | None = None) -> str | None:
    """Why something that needs these modules cannot run; None if it can."""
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
    """The versions really imported here, of the frameworks and of the subject's package."""
    own = str(getattr(subject, "__module__", "")).partition(".")[0]
    imported = [name for name in [*EXTRAS, own] if name in sys.modules]
    found = {_PACKAGES.get(name, name): version_of(name) for name in imported}
    found = versions_in_ranks | found | overlaid_versions()
    return {name: version for name, version in found.items() if version and name != "feedcheck"}


@functools.cache
def version_of(module: str) -> str | None:
    """From the metadata beside the imported files, which an overlay may have replaced."""
    imported = sys.modules[module]
    file = getattr(imported, "__file__", None)
    if file is None:
        return None
    folder = Path(file).parents[module.count(".") + hasattr(imported, "__path__")]
    package = _PACKAGES.get(module, module)
    for distribution in metadata.distributions(name=package, path=[str(folder)]):
        return distribution.version
    version = getattr(imported, "__version__", None)
    return version if isinstance(version, str) else None
