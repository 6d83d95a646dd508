"""Laws, the cases that they run on, the processes that they need, and the contracts they form."""

import inspect
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from msgspec import Struct

from feedcheck.core.contract_options import NoOptions
from feedcheck.core.exceptions import KINDS, CannotJudge
from feedcheck.core.phrases import unknown
from feedcheck.core.subject import Subject

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

S = TypeVar("S")
C = TypeVar("C")


class Host(Struct, frozen=True):
    """A kind of child process that a law needs, such as one with four JAX devices."""

    name: str = ""
    environment: Mapping[str, str] = {}
    # Whether to start the process in its own network namespace, for a runtime that listens on every
    # interface.
    private_network: bool = False
    # Whether one process runs all of a subject's laws, so that they can share ranks or runs.
    one_process: bool = False


@dataclass(frozen=True)
class Cases(Generic[S, C]):
    """Where the cases of a law come from. Each field is a function of the subject."""

    # The Hypothesis strategy for generated cases.
    strategy: "Callable[[S], SearchStrategy[C]]"
    # Edge cases, which run before the generated ones.
    boundary: Callable[[S], Iterable[C]] = lambda _: ()
    # Expands a boundary or generated case into variants, such as one for each checkpoint step.
    # It may run the subject to find them.
    sweep: Callable[[S, Any], Iterable[C]] = lambda _, case: (case,)
    # Yields smaller versions of a failing case. Hypothesis shrinks only the cases that it drew.
    smaller: Callable[[S, C], Iterable[C]] = lambda _, __: ()
    # Translates a case of this law into cases of its prerequisites.
    premises: Callable[[S, C], Iterable[Any]] = lambda _, case: (case,)
    # Whether all boundary cases are required, and not only the first 20.
    whole_boundary: bool = False
    # The cases that must run for a pass, however long they take. `sweep` is not applied to them.
    # The default is the first 20 boundary cases or, if there are none, 20 generated cases.
    required: Callable[[S], Iterable[C]] | None = None
    # Yields (law id, case) pairs. A known failure on one of them explains a failure on this case.
    overlaps: Callable[[S, C], Iterable[tuple[str, Any]]] = lambda _, __: ()
    # Many cases with different records. They run last, and only at the thorough profile.
    fresh: Callable[[S], Iterable[C]] = lambda _: ()


@dataclass(frozen=True)
class Law:
    """One rule of a contract. Make one with the `law` decorator."""

    id: str
    statement: str
    check: Callable[[Any, Any], None]
    case_type: Any
    cases: Cases[Any, Any]
    needs: tuple[str, ...]
    after: tuple[str, ...]
    hosts: Callable[[Any], Sequence[Host]]
    off: Callable[[Any], str] = lambda _: ""
    needed_to_restart: bool = True
    main: bool = False


def law(
    id: str,
    cases: Cases[Any, Any],
    *,
    needs: Sequence[str] = (),
    after: Sequence[str] = (),
    hosts: Callable[[Any], Sequence[Host]] = lambda _: (Host(),),
    off: Callable[[Any], str] = lambda _: "",
    needed_to_restart: bool = True,
    main: bool = False,
) -> Callable[[Callable[[Any, Any], None]], Law]:
    """Turn a function of a subject and a case into a law. Its docstring is the law's statement.

    `needs` lists its prerequisites: if one of them fails, this law is skipped. `after` lists the
    earlier laws that it asks about with `Subject.holds`. `hosts` takes the options, and returns the
    kinds of process to run in. `off` takes the options too. If the law is off, it returns how to
    turn it on, and otherwise an empty string.

    `--tier restart` leaves out a law that is not `needed_to_restart`. A `main` law answers the
    contract's main question, so skipping it is an error unless it raises `TurnedOff`.
    """

    def define(check: Callable[[Any, Any], None]) -> Law:
        statement = " ".join((inspect.getdoc(check) or id).split("\n\n")[0].split())
        case_parameter = list(inspect.signature(check).parameters)[1]
        case_type = typing.get_type_hints(check, include_extras=True).get(case_parameter, Any)
        return Law(
            id,
            statement,
            check,
            case_type,
            cases,
            tuple(needs),
            tuple(after),
            hosts,
            off,
            needed_to_restart,
            main,
        )

    return define


@dataclass(frozen=True)
class Contract:
    """A named list of laws, with the classes for their subject and their options."""

    name: str
    summary: str
    laws: Sequence[Law]
    subject: type[Subject[Any]] = Subject
    options: type[Struct] = NoOptions
    # Kinds of violation beyond the common ones.
    kinds: Sequence[str] = field(default=())
    default_subject: str | None = None
    # If the contract can test a command, this is the address of the function that stands in for it.
    # The command itself is passed as the option `command`.
    command_subject: str | None = None

    def law(self, id: str) -> Law:
        for candidate in self.laws:
            if candidate.id == id:
                return candidate
        raise CannotJudge(unknown(f"{self.name} law", id, [each.id for each in self.laws]))

    def premises(self, of: Law) -> list[Law]:
        """Return a law's prerequisites, direct and indirect, in the contract's order."""
        needed = {each.id for id in of.needs for each in self.premises(self.law(id))}
        return [each for each in self.laws if each.id in needed or each.id in of.needs]

    @property
    def all_kinds(self) -> list[str]:
        return [*KINDS, *self.kinds]
