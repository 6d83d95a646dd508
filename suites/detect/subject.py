"""A detector, as the laws see it, and the objects that it is shown."""

import functools
import importlib
from typing import Annotated, Any, Literal

from hypothesis import strategies as st
from msgspec import Meta, Struct

from feedcheck.core import CannotJudge, Cases, SetAside, Skip, Subject, calling
from feedcheck.suites.common import tf_distribute
from feedcheck.toolkit import Grammar, Refused, missing, program, shortened

Family = Literal["tensorflow", "torch", "grain"]


class Options(Struct, frozen=True):
    family: Annotated[Family, Meta(description="Whose datasets the subject recognises.")] = (
        "tensorflow"
    )


class Built(Struct, frozen=True, forbid_unknown_fields=True):
    """An object: a chain of one of the grammars in the module `<source>_objects`."""

    source: Literal["tensorflow", "torch", "grain", "python"]
    grammar: str
    chain: list[dict[str, Any]]


class Detector(Subject[Options]):
    def prepare(self) -> None:
        self.require_arguments("obj")
        self._consumes = self.trial.law == "detect.untouched"
        self.control = "it iterated the object" if self._consumes else "its answer was inverted"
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
            except SetAside as aside:  # one replica gives objects of the same classes
                raise SetAside(str(aside)) from None
        with calling("building the object", judged=False):
            return grammar.build(case.chain)

    def recognises(self, candidate: Any) -> bool:
        with calling("the detector"):
            if self.sabotaged and self._consumes:
                iter(candidate)
            answer = self.target(candidate)
        # numpy's bool is no subclass of Python's.
        if type(answer).__name__ in ("bool", "bool_") or (type(answer) is int and answer in (0, 1)):
            return bool(answer) != self.sabotaged
        raise CannotJudge(
            f"the detector returned {shortened(repr(answer), 60)}, a {type(answer).__name__}. "
            "It must return True or False."
        )

    def facts(self, case: Built) -> dict[str, Any]:
        """For a look-alike, the module that its class claims."""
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
    """Cases from grammars: the family's `own`, plain Python's, and the other families'."""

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
