"""Calls the user's detector, and chooses the objects that it is shown."""

import functools
import importlib
from typing import Annotated, Any, Literal

from hypothesis import strategies as st
from msgspec import Meta, Struct

from feedcheck.core import CannotJudge, Cases, SetAside, Skip, Subject, calling
from feedcheck.core.phrases import shortened
from feedcheck.suites.common import tf_distribute
from feedcheck.toolkit import Grammar, Refused, missing, program

Family = Literal["tensorflow", "torch", "grain"]


class Options(Struct, frozen=True):
    family: Annotated[
        Family, Meta(description="The framework whose datasets the detector recognises.")
    ] = "tensorflow"


class Built(Struct, frozen=True, forbid_unknown_fields=True):
    """An object to build: a chain of steps from a grammar in the module `<source>_objects`."""

    source: Literal["tensorflow", "torch", "grain", "python"]
    grammar: str
    chain: list[dict[str, Any]]


class Detector(Subject[Options]):
    def prepare(self) -> None:
        self.require_arguments("obj")
        self._consumes = self.trial.law == "detect.untouched"
        self.control = "the detector was shown the wrong object"
        if self._consumes:
            self.control = "the detector was made to iterate the object"
        self.grammars(self.options.family)

    def grammars(self, source: str) -> dict[str, Grammar]:
        with calling(f"importing {source}", judged=False):
            if source == "tensorflow":
                tf_distribute.tensorflow_for(self.trial)
            module = importlib.import_module(f"feedcheck.suites.detect.{source}_objects")
        grammars: dict[str, Grammar] = module.GRAMMARS
        return grammars

    def grammar(self, case: Built) -> Grammar:
        if case.source not in ("python", self.options.family) and (
            reason := missing([case.source])
        ):
            raise SetAside(reason, unavailable=True)
        if case.grammar not in (grammars := self.grammars(case.source)):
            raise Refused(f"the case no longer fits: there is no grammar {case.grammar!r}")
        return grammars[case.grammar]

    def build(self, case: Built) -> Any:
        grammar = self.grammar(case)
        if "two-devices" in grammar.flags(case.chain):
            try:
                tf_distribute.strategy(self.trial, "mirrored", 2)
            except (
                SetAside
            ) as aside:  # The law can still pass, as one replica has the same classes.
                raise SetAside(str(aside)) from None
        with calling("building the object", judged=False):
            return grammar.build(case.chain)

    def shown(self, candidate: Any, *, is_dataset: bool) -> Any:
        """Return the object to show the detector. The control swaps datasets and other objects."""
        if not self.sabotaged:
            return candidate
        if is_dataset:
            return object()
        family = self.options.family
        return self.build(Built(family, "local", self.grammars(family)["local"].edges[0]))

    def recognises(self, candidate: Any) -> bool:
        with calling("the detector"):
            if self.sabotaged and self._consumes:
                iter(candidate)
            answer = self.target(candidate)
        # numpy's bool is not a subclass of Python's bool.
        if type(answer).__name__ in ("bool", "bool_") or (type(answer) is int and answer in (0, 1)):
            return bool(answer)
        raise CannotJudge(
            f"the detector returned {shortened(repr(answer), 60)}, a {type(answer).__name__}. "
            "It must return True or False."
        )

    def facts(self, case: Built) -> dict[str, Any]:
        """Return the module that a look-alike's class claims, for known failures to match."""
        return {"module": str(case.chain[0].get("step")).partition(" in ")[2] if case.chain else ""}

    def describe(self, case: Built) -> list[str]:
        try:
            return self.grammar(case).code(case.chain).splitlines()
        except SetAside:
            return super().describe(case)

    def script(self, law: str, case: Built) -> str:
        wanted = law not in ("detect.others", "detect.look-alike")
        check = f'assert bool(subject(ds)) is {wanted}, f"wrong about {{type(ds)}}"'
        if law == "detect.untouched":
            check = "touches = watch(ds)\nsubject(ds)\nassert not touches, touches"
        modules = dict.fromkeys([case.source, "python"])
        uses = [f"feedcheck.suites.detect.{source}_objects" for source in modules]
        setup = f"import tensorflow as tf\n\n{tf_distribute.split_cpu_code(2)}"
        body = "\n".join([*self.describe(case), check])
        return program(self, body, uses=uses, setup=setup if case.source == "tensorflow" else "")


def objects(
    *own: str, python: str | None = None, foreign: str | None = None
) -> Cases[Detector, Built]:
    """Return cases from the named grammars of this framework, of plain Python and of the others."""

    @functools.lru_cache(maxsize=1)
    def sources(subject: Detector) -> list[tuple[Any, str, Grammar]]:
        family = subject.options.family
        wanted: list[tuple[Any, str]] = [("python", python)] if python else []
        wanted += [(family, name) for name in own if name in subject.grammars(family)]
        for other in ("torch", "grain", "tensorflow") if foreign else ():
            if other != family and missing([other]):
                subject.note(other, f"{other} is not installed, so its datasets were not tried")
            elif other != family and foreign:
                wanted.append((other, foreign))
        if not wanted:
            raise Skip(f"{family} has no distributed datasets")
        return [(source, name, subject.grammars(source)[name]) for source, name in wanted]

    def strategy(subject: Detector) -> st.SearchStrategy[Built]:
        return st.one_of(
            [
                st.builds(Built, st.just(source), st.just(name), grammar.strategy())
                for source, name, grammar in sources(subject)
            ]
        )

    def boundary(subject: Detector) -> list[Built]:
        return [
            Built(s, name, chain)
            for s, name, grammar in sources(subject)
            for chain in grammar.edges
        ]

    def smaller(subject: Detector, case: Built) -> list[Built]:
        return [
            Built(case.source, case.grammar, c) for c in subject.grammar(case).simpler(case.chain)
        ]

    return Cases(strategy, boundary, smaller=smaller, whole_boundary=True)
