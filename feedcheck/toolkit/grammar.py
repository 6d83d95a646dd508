"""Generates pipelines as chains of a library's own transformations.

A step is a line of code with placeholders, called holes, so a failure prints the very code that
ran. A case holds only the names of the steps and a value for each hole, and never holds code.
"""

import functools
import inspect
import itertools
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from hypothesis import strategies as st

from feedcheck.core.exceptions import Outdated
from feedcheck.toolkit.parameters import Edges

# Each link is {"step": its name, and a value for each hole}.
Chain = list[dict[str, Any]]


class Step:
    """One transformation, as `code` that reads and assigns the variable `ds`.

    Each further keyword lists the values of one hole in the code, simplest first. Flags say which
    steps may follow each other: `when="map !batched"` needs the flag `map` set and `batched`
    unset, and `then="iter !map"` sets `iter` and unsets `map` for the later steps.
    """

    def __init__(
        self, name: str, code: str, /, *, when: str = "", then: str = "", **holes: Sequence[Any]
    ) -> None:
        self.name = name
        self.code = inspect.cleandoc(code) if code.startswith("\n") else code
        self.holes = holes
        self._when = when.split()
        self._then = then.split()

    def fits(self, flags: frozenset[str]) -> bool:
        return all((flag.lstrip("!") in flags) != flag.startswith("!") for flag in self._when)

    def applied_to(self, flags: frozenset[str]) -> frozenset[str]:
        unset = {flag[1:] for flag in self._then if flag.startswith("!")}
        return (flags - unset) | {flag for flag in self._then if not flag.startswith("!")}

    def link(self, choices: Sequence[int]) -> dict[str, Any]:
        picks = zip(self.holes.items(), itertools.cycle(choices), strict=False)
        return {"step": self.name} | {hole: values[i % len(values)] for (hole, values), i in picks}


class Grammar:
    """The chains that can be generated: a source, some steps, and an ending if there are any."""

    def __init__(
        self,
        namespace: dict[str, Any],
        sources: Sequence[Step],
        steps: Sequence[Step],
        endings: Sequence[Step] = (),
        *,
        longest: int = 5,
        after_each: str = "",
    ) -> None:
        """The steps' code runs in `namespace`, which is usually the `globals()` of its module.

        `after_each` names a step that uses the steps before it in an unusual way, such as a
        repeat that rewinds them. The boundary cases try it after every step that it can follow.
        """
        self.namespace = namespace
        self._sources, self._steps, self._endings = sources, steps, endings
        self._longest, self._after_each = longest, after_each
        everything = [*sources, *steps, *endings]
        self._by_name = {step.name: step for step in everything}
        assert len(self._by_name) == len(everything), "two steps have one name"

    def strategy(self) -> st.SearchStrategy[Chain]:
        # Hypothesis draws indices and not steps, so a chain stays valid when it drops a link.
        pick = st.tuples(_index(240), st.lists(_index(60), min_size=4, max_size=4))
        picks = st.tuples(pick, st.lists(pick, max_size=self._longest), pick)
        return picks.map(lambda drawn: self._chain(*drawn)).filter(bool)

    @functools.cached_property
    def edges(self) -> list[Chain]:
        """The boundary cases: each step's shortest chain, with its first and its last values."""
        shortest: dict[str, list[Step]] = {}
        for path in self._paths():
            for step in path:
                shortest.setdefault(step.name, path)
        unused = self._by_name.keys() - shortest.keys()
        assert not unused, f"no chain can have {unused}"
        first, last = (
            [
                [step.link([choice if step.name == name else 0]) for step in path]
                for name, path in shortest.items()
            ]
            for choice in (0, -1)
        )
        chains = [*first, *filter(self.is_valid, map(self._followed, first)), *last]
        return list({repr(chain): chain for chain in chains}.values())

    def simpler(self, chain: Chain) -> Iterator[Chain]:
        """Yield the valid chains that drop one link, or simplify one link or one value."""
        for index, link in enumerate(chain):
            step = self._by_name[link["step"]]
            first = [each[0].link([0]) for each in (self._sources, self._endings) if step in each]
            plainer = [link | {hole: values[0]} for hole, values in step.holes.items()]
            for instead in ([], *([other] for other in first + plainer if other != link)):
                if self.is_valid(candidate := [*chain[:index], *instead, *chain[index + 1 :]]):
                    yield candidate

    def is_valid(self, chain: Any) -> bool:
        if not isinstance(chain, list) or len(chain) < (2 if self._endings else 1):
            return False
        flags: frozenset[str] = frozenset()
        for index, link in enumerate(chain):
            last = index == len(chain) - 1 and self._endings
            allowed = self._sources if index == 0 else self._endings if last else self._steps
            step = self._by_name.get(str(link.get("step"))) if isinstance(link, dict) else None
            if step is None or step not in allowed or not step.fits(flags):
                return False
            if link.keys() != {"step", *step.holes}:
                return False
            if any(link[hole] not in values for hole, values in step.holes.items()):
                return False
            flags = step.applied_to(flags)
        return True

    def flags(self, chain: Chain) -> frozenset[str]:
        flags: frozenset[str] = frozenset()
        for link in chain:
            flags = self._by_name[link["step"]].applied_to(flags)
        return flags

    def code(self, chain: Chain) -> str:
        if not self.is_valid(chain):
            return "# not a chain that this release generates"
        lines = (
            self._by_name[link["step"]].code.format_map({k: repr(v) for k, v in link.items()})
            for link in chain
        )
        return "\n".join(filter(None, lines))

    def build(self, chain: Chain, **names: Any) -> Any:
        """Run the chain's code with these extra names, and return its `ds`."""
        if not self.is_valid(chain):
            raise Outdated("the case no longer fits: this release does not generate its pipeline")
        scope = {**self.namespace, **names}
        exec(_compiled(self.code(chain)), scope)
        # A lambda in the chain keeps the scope alive, so `ds` must leave it to be freed.
        return scope.pop("ds")

    def _followed(self, chain: Chain) -> Chain:
        end = len(chain) - 1 if self._endings else len(chain)
        added = [self._by_name[self._after_each].link([0])] if self._after_each else []
        return [*chain[:end], *added, *chain[end:]]

    def _chain(self, source: Any, middle: list[Any], ending: Any) -> Chain:
        chain: Chain = []
        stages = [(self._sources, source), *((self._steps, each) for each in middle)]
        for steps, (index, choices) in [*stages, (self._endings, ending)]:
            flags = self.flags(chain)
            if fitting := [step for step in steps if step.fits(flags)]:
                chain.append(fitting[index % len(fitting)].link(choices))
        return chain if self.is_valid(chain) else []

    def _paths(self) -> Iterator[list[Step]]:
        """Yield complete chains, shortest first, until every usable step has appeared."""
        waiting = deque(([step], step.applied_to(frozenset())) for step in self._sources)
        visited = set()
        while waiting:
            path, flags = waiting.popleft()
            yield from ([*path, end] for end in self._endings if end.fits(flags))
            if not self._endings:
                yield path
            for step in self._steps:
                key = (step.name, step.applied_to(flags))
                if step.fits(flags) and key not in visited and len(path) <= self._longest:
                    visited.add(key)
                    waiting.append(([*path, step], key[1]))


def _index(count: int) -> st.SearchStrategy[int]:
    """Draw an index evenly. `st.integers` would favour some values."""
    return st.sampled_from(range(count))


@functools.lru_cache(maxsize=64)
def _compiled(code: str) -> Any:
    return compile(code, "<generated chain>", "exec")


class GeneratedFactory:
    """A factory whose one drawn parameter, `pipeline`, is a chain of the grammar."""

    def __init__(self, grammar: Grammar, given: Sequence[str] = ("records",)) -> None:
        self.grammar = grammar
        self.given = given

    @property
    def __signature__(self) -> inspect.Signature:
        edges = Edges(self.grammar.edges, self.grammar.simpler)
        drawn = Annotated[Any, self.grammar.strategy(), edges]
        keyword = inspect.Parameter.KEYWORD_ONLY
        given = [inspect.Parameter(name, keyword) for name in self.given]
        return inspect.Signature([*given, inspect.Parameter("pipeline", keyword, annotation=drawn)])

    def __call__(self, *, pipeline: Chain, **given: Any) -> Any:
        # The flag "spins" marks an endless repeat, which hangs on no records whatever follows it.
        is_empty = given.get("records") == [] and self.grammar.is_valid(pipeline)
        if is_empty and "spins" in self.grammar.flags(pipeline):
            raise ValueError("an endless loop over no records would only spin")
        return self.grammar.build(pipeline, **given)

    def code(self, params: Mapping[str, Any]) -> str:
        return self.grammar.code(params.get("pipeline", []))
