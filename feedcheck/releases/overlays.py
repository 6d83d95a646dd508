"""Installs a requirement into an overlay: a cached folder that child processes search first."""

import fcntl
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata, resources
from pathlib import Path

import platformdirs
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from feedcheck.core import CannotJudge
from feedcheck.core.process_cleanup import MARKER, end_processes
from feedcheck.core.requested_versions import OVERLAYS_VARIABLE

CACHE_VARIABLE = "FEEDCHECK_CACHE"
_CAUSE_LINES = 4
# Tools and builds write these, so they are not copied and do not affect a checkout's hash.
_NOT_SOURCE = shutil.ignore_patterns(
    "__pycache__", "*.egg-info", ".feedcheck", ".*_cache", ".hypothesis", ".tox", ".venv"
)

Say = Callable[[str], None]


class NotInstallable(CannotJudge):
    """The installer refused a requirement."""


@dataclass(frozen=True)
class Overlay:
    folder: Path

    @property
    def distributions(self) -> list[metadata.Distribution]:
        return list(metadata.distributions(path=[str(self.folder)]))


def environment_for(requirements: Sequence[str], say: Say) -> dict[str, str]:
    """Install whatever is not cached, and return the variables that put it first on the path."""
    sources = [_parse(text) for text in requirements]
    overlays = [_overlay(source, say) for source in sources]
    for source, overlay in zip(sources, overlays, strict=True):
        _require_as_asked(source, overlay)
    asked = [each for overlay in overlays for each in overlay.distributions]
    names = [canonicalize_name(each.name) for each in asked]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise CannotJudge(f"--with gives {repeated} more than once. Choose one.")
    companions = [each for each in _companions(asked) if canonicalize_name(each.name) not in names]
    folders = os.pathsep.join(str(overlay.folder) for overlay in overlays)
    behind = [str(_overlay(each, say).folder) for each in dict.fromkeys(companions)]
    path = os.pathsep.join(filter(None, [folders, *behind, os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": path, OVERLAYS_VARIABLE: folders}


def _require_as_asked(source: Requirement | Path, overlay: Overlay) -> None:
    """Check that the cached overlay holds the requested release, since that is what will run."""
    if isinstance(source, Path):
        return
    name = canonicalize_name(source.name)
    held = [each.version for each in overlay.distributions if canonicalize_name(each.name) == name]
    if not any(source.specifier.contains(version, prereleases=True) for version in held):
        raise CannotJudge(
            f"--with asked for {source}, but the cache holds {', '.join(held) or 'nothing'} under "
            f"that name. Delete {overlay.folder}."
        )


def _parse(text: str) -> Requirement | Path:
    if text.lstrip().startswith("-"):
        raise CannotJudge(f"--with takes a requirement, not an installer's flag: {text!r}.")
    path = Path(text).expanduser()
    is_archive = text.endswith((".whl", ".tar.gz", ".zip")) and "@" not in text
    if is_archive or text.startswith((".", "~")) or ("/" in text and "@" not in text):
        if not path.exists():
            raise CannotJudge(f"--with {text}: there is no such file or folder.")
        return path.resolve()
    if any((path / name).is_file() for name in ("pyproject.toml", "setup.py")):
        return path.resolve()
    try:
        return Requirement(text)
    except InvalidRequirement as error:
        cause = str(error).splitlines()[0]
        raise CannotJudge(
            f"--with {text!r} is not a requirement: {cause}. Write name==version, or a path."
        ) from None


def _overlay(source: Requirement | Path, say: Say) -> Overlay:
    cache = _cache_folder()
    key = _key(source)
    if key and (cache / key).is_dir():
        return Overlay(cache / key)
    # The lock allows one install at a time, so any partial install found here can be removed.
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if key and (cache / key).is_dir():
            return Overlay(cache / key)
        for leftover in cache.glob("partial-*"):
            shutil.rmtree(leftover, ignore_errors=True)
        say(f"installing {source}")
        with tempfile.TemporaryDirectory(
            prefix="partial-", dir=cache, ignore_cleanup_errors=True
        ) as work:
            staged = Overlay(Path(work, "installed"))
            _install(source, staged.folder, Path(work))
            if not staged.distributions:
                raise NotInstallable(
                    f"{source} installed nothing. Does its marker exclude this Python?"
                )
            # A range or a URL is installed on every run, and cached under the hash of the result.
            key = key or f"{staged.distributions[0].name}-{_digest(staged.folder)}"
            if not (cache / key).is_dir():
                staged.folder.rename(cache / key)
    return Overlay(cache / key)


def _cache_folder() -> Path:
    root = Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("feedcheck"))
    folder = root.absolute() / f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CannotJudge(
            f"the cache {folder} cannot be made: {error.strerror}. Set {CACHE_VARIABLE}."
        ) from None
    return folder


def _key(source: Requirement | Path) -> str | None:
    """Return the cache key of an exact pin or a local path, or None for any other requirement."""
    if isinstance(source, Path):
        return f"local-{_digest(source)}"
    pins = [each.version for each in source.specifier if each.operator == "=="]
    if len(source.specifier) == len(pins) == 1 and "*" not in pins[0] and not source.marker:
        return f"{canonicalize_name(source.name)}=={pins[0]}"
    return None


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    for file in [path] if path.is_file() else _source_files(path):
        with open(file, "rb") as content:
            name = os.fsencode(file.relative_to(path))
            digest.update(name + b"\0" + hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:20]


def _source_files(root: Path) -> Iterator[Path]:
    for folder, below, names in os.walk(root, followlinks=True):
        left_out = {".git", *_left_out(root, folder, below + names)}
        real = Path(folder).resolve()
        below[:] = sorted(
            name
            for name in below
            if name not in left_out and not real.is_relative_to(Path(folder, name).resolve())
        )
        files = (Path(folder, name) for name in sorted(names) if name not in left_out)
        yield from (file for file in files if file.is_file())


def _left_out(root: Path, folder: str, names: list[str]) -> set[str]:
    # setuptools reuses the files in build/, which may be older than the source.
    return _NOT_SOURCE(folder, names) | ({"build"} if Path(folder) == root else set())


def _install(source: Requirement | Path, target: Path, work: Path) -> None:
    what = str(source)
    if isinstance(source, Path) and source.is_dir():
        if not any((source / name).is_file() for name in ("pyproject.toml", "setup.py")):
            raise CannotJudge(f"--with {source}: the folder has no pyproject.toml or setup.py.")
        # The package is built from a copy, because a build writes into its source folder.
        copy = shutil.copytree(
            source,
            work / "source" / source.name,
            ignore=lambda folder, names: _left_out(source, folder, names),
            ignore_dangling_symlinks=True,
        )
        what = str(copy)
    command = [*_installer(), "--no-deps", "--target", str(target), what]
    environment = {**os.environ, "TMPDIR": str(work), MARKER: str(work)}
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
        env=environment,
    ) as installer:
        try:
            complaints = installer.communicate()[1]
        finally:  # After an interrupt, this also ends the builds that the installer started.
            end_processes(installer.pid, str(work))
    if installer.returncode:
        raise NotInstallable(f"{source} could not be installed:\n{installer_cause(complaints)}")


def has_pip() -> bool:
    return importlib.util.find_spec("pip") is not None


def _installer() -> list[str]:
    if has_pip():
        flags = ["--no-input", "--no-user", "--disable-pip-version-check", "--no-compile"]
        return [sys.executable, "-P", "-m", "pip", "install", *flags]
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--python", sys.executable]
    raise CannotJudge("--with needs pip or uv, and there is neither. Run: python -m ensurepip")


def installer_cause(stderr: str) -> str:
    """Return the few lines of an installer's output that say why it failed."""
    lines = [line.strip() for line in stderr.splitlines() if line.strip()]
    retries = [line for line in lines if "Retrying" in line][-1:]
    errors = [line for line in lines if line.lower().startswith("error")] if has_pip() else []
    chosen = retries + (errors or lines)[-_CAUSE_LINES:]
    return "\n".join(
        f"  {line[:150]} ... {line[-150:]}" if len(line) > 305 else f"  {line}" for line in chosen
    )


def _companions(asked: Sequence[metadata.Distribution]) -> Iterator[Requirement]:
    """Yield the releases of other packages that the requested releases need in order to import."""
    for each in asked:
        # A compiled companion, such as jaxlib for JAX, must be of the matching release.
        halves = [Requirement(text) for text in each.requires or ()]
        for half in (r for r in halves if r.name == f"{each.name}lib" and not r.marker):
            newest = [bound.version for bound in half.specifier if bound.operator in ("<=", "==")]
            yield Requirement(f"{half.name}=={newest[0]}") if newest else half
    table = resources.files("feedcheck.fixtures").joinpath("companions.toml").read_text("utf-8")
    for releases, companions in tomllib.loads(table).items():
        wanted = Requirement(releases)
        for each in asked:
            same = canonicalize_name(each.name) == canonicalize_name(wanted.name)
            if same and wanted.specifier.contains(each.version, prereleases=True):
                yield from map(Requirement, companions)
