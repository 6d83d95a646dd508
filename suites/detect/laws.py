"""The laws of `detect`. The right answer is `isinstance` on the framework's public classes."""

from typing import Any

from feedcheck.core import SetAside, Violation, law
from feedcheck.suites.detect.python_objects import watch
from feedcheck.suites.detect.subject import Built, Detector, objects


def _require(subject: Detector, case: Built, *, recognised: bool) -> None:
    candidate = subject.build(case)
    if subject.recognises(subject.shown(candidate, is_dataset=recognised)) != recognised:
        kind, summary = (
            ("unrecognised", "not recognised")
            if recognised
            else ("mistaken", "mistaken for a dataset")
        )
        raise Violation(
            kind,
            summary,
            [f"ds is a {_class_name(candidate)}, and the detector returned {not recognised}"],
        )


def _class_name(candidate: Any) -> str:
    return f"{type(candidate).__module__}.{type(candidate).__qualname__}"


@law("detect.local", objects("local"), main=True)
def local(subject: Detector, case: Built) -> None:
    """Every plain dataset is recognised."""
    _require(subject, case, recognised=True)


@law("detect.distributed", objects("distributed"))
def distributed(subject: Detector, case: Built) -> None:
    """The result of experimental_distribute_dataset is recognised."""
    _require(subject, case, recognised=True)


@law("detect.from-function", objects("from-function"))
def from_function(subject: Detector, case: Built) -> None:
    """The result of distribute_datasets_from_function is recognised."""
    _require(subject, case, recognised=True)


@law("detect.subclass", objects("subclass"), needs=["detect.local"])
def subclass(subject: Detector, case: Built) -> None:
    """A user's subclass of the plain dataset class, defined in the user's module, is recognised."""
    _require(subject, case, recognised=True)


@law("detect.others", objects("others", python="others", foreign="local"))
def others(subject: Detector, case: Built) -> None:
    """Iterators, specs, classes, arrays, None and other frameworks' datasets are refused."""
    _require(subject, case, recognised=False)


@law("detect.look-alike", objects("look-alike"))
def look_alike(subject: Detector, case: Built) -> None:
    """An unrelated class of the same name is refused, whatever its module's name contains."""
    _require(subject, case, recognised=False)


@law(
    "detect.untouched",
    objects("local", "distributed", "from-function", "consumable", python="consumable"),
)
def untouched(subject: Detector, case: Built) -> None:
    """Detection does not iterate or consume the object."""
    candidate = subject.build(case)
    touches = watch(candidate)
    try:
        subject.recognises(candidate)
    except Violation as violation:
        if violation.kind != "raised":
            raise
        if not touches:
            raise SetAside("the detector raised, which another law reports") from violation
    if touches:
        raise Violation("touched", f"called {touches[0]}", [f"on a {_class_name(candidate)}"])
