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
    """A kind of process: what is fixed once a framework has been imported."""

    name: str = ""
    environment: Mapping[str, str] = {}
    # For runtimes that listen on every interface, whatever they are told.
    private_network: bool = False
    # Whether laws share so much there, such as ranks, that one process should run a subject's all.
    one_process: bool = False


@dataclass(frozen=True)
class Cases(Generic[S, C]):
    """Where the cases of a law come from. Each field is a function of the subject."""

    strategy: "Callable[[S], SearchStrategy[C]]"
    boundary: Callable[[S], Iterable[C]] = lambda _: ()
    # Turns one case into its variants that only a run can tell, such as every cut of a stream.
    sweep: Callable[[S, Any], Iterable[C]] = lambda _, case: (case,)
    # Hypothesis shrinks only what it drew itself; this shrinks a large boundary case.
    smaller: Callable[[S, C], Iterable[C]] = lambda _, __: ()
    # The cases of the laws in `needs` that this case relies on.
    premises: Callable[[S, C], Iterable[Any]] = lambda _, case: (case,)
    # For boundary cases that are few and quick: all of them are required.
    whole_boundary: bool = False
    # The cases that a pass needs, whatever the time. They are not swept. Without this, they are
    # the first 20 boundary cases, or with none of those the first 20 generated ones.
    required: Callable[[S], Iterable[C]] | None = None
    # Other laws, each with a case of its own, whose known failure would explain one on this case.
    overlaps: Callable[[S, C], Iterable[tuple[str, Any]]] = lambda _, __: ()
    # Many cases on ever other records, for the thorough profile. They come last, and are not swept.
    fresh: Callable[[S], Iterable[C]] = lambda _: ()


@dataclass(frozen=True)
class Law:
    """One property of a contract."""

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
    """Make a law of a function of a subject and a case. Its docstring is the statement.

    `needs` are its premises: when one fails, this law is blocked. `after` are laws that only
    have to be decided first. `hosts` gives the processes to run in, from the options.
    `off` makes a law opt-in: while the options leave it off, it says how to turn it on.
    A law that is not `needed_to_restart` is left out by `--tier restart`.
    A `main` law answers the contract's main question, so a skip of it is an error unless the
    user turned it off. See `TurnedOff`.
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
    """A family of behaviour: its laws, in order, and how a subject is bound to them."""

    name: str
    summary: str
    laws: Sequence[Law]
    subject: type[Subject[Any]] = Subject
    options: type[Struct] = NoOptions
    # Kinds of violation beyond the common ones.
    kinds: Sequence[str] = field(default=())
    default_subject: str | None = None
    # For a contract that judges commands: the subject that stands for option `command`.
    command_subject: str | None = None

    def law(self, id: str) -> Law:
        for candidate in self.laws:
            if candidate.id == id:
                return candidate
        raise CannotJudge(unknown(f"{self.name} law", id, [each.id for each in self.laws]))

    def premises(self, of: Law) -> list[Law]:
        """The laws that `of` needs, directly or not, in the contract's order."""
        needed = {each.id for id in of.needs for each in self.premises(self.law(id))}
        return [each for each in self.laws if each.id in needed or each.id in of.needs]

    @property
    def all_kinds(self) -> list[str]:
        return [*KINDS, *self.kinds]
