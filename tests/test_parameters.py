"""Drawing a factory's parameters from annotations, here all of them strings."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import itertools
from typing import TYPE_CHECKING, Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedcheck
from feedcheck.core.exceptions import Refused
from feedcheck.fixtures.correct.resume import Loader
from feedcheck.fixtures.mutants.resume import SavesLastIndex
from feedcheck.toolkit.factory import Factory
from feedcheck.toolkit.grammar import Grammar, Step

if TYPE_CHECKING:
    from pathlib import Path


class Mode(enum.Enum):
    FAST = (1,)
    SAFE = (2,)


def function(
    records: Path,
    size: Literal[0, 2],
    /,
    mode: Mode,
    flag: bool = True,
    shard: Literal[b"a"] | None = None,
    pair: Annotated[tuple[int, int], st.tuples(st.just(1), st.just(2))] = (0, 0),
    workers: int = 3,
    path: Path | None = None,
):
    return records, size, mode, flag, shard, pair, workers, path


@dataclasses.dataclass
class Class:
    records: list[int]
    mode: Mode


def test_each_annotation_is_drawn_or_keeps_its_default():
    factory = Factory(function, ["records"])
    assert len(factory.combinations) == 16
    first, last = (factory.build({"records": [7]}, factory.combinations[i]) for i in (0, -1))
    assert first == ([7], 0, Mode.FAST, False, b"a", (1, 2), 3, None)
    assert last == ([7], 2, Mode.SAFE, True, None, (1, 2), 3, None)


def test_classes_and_partials_are_read_too_and_a_bound_argument_is_not_drawn():
    assert list(Factory(Class, ["records"]).drawn) == ["mode"]
    bound = functools.partial(function, mode=Mode.SAFE, flag=False)
    assert list(Factory(bound, ["records"]).drawn) == ["size", "shard", "pair"]


def test_parameters_are_shrunk_with_the_case():
    def make(records, noise: Literal[0, 2], size: Annotated[int, st.integers(1, 64)]):
        return (SavesLastIndex if size > 6 else Loader)(records)

    report = feedcheck.certify("resume", make, laws=["resume.exact"], keep_cases=False)
    assert report.results[0].case["params"] == {"noise": 0, "size": 7}
    assert len(report.results[0].case["records"]) <= 2


def test_a_value_that_a_case_cannot_hold_is_refused_with_advice():
    def make(records, thing: Annotated[object, st.builds(object)]):
        return Loader(records)

    (result,) = feedcheck.certify("resume", make, laws=["resume.exact"], keep_cases=False).results
    assert (result.status, "parameter 'thing' drew" in result.reason) == ("error", True)


GRAMMAR = Grammar(
    {},
    [Step("list", "ds = list(records)", then="flat")],
    [
        Step("add", "ds = [x + {n} for x in ds]", when="flat", n=[1, 2]),
        Step("nest", "ds = [[x] for x in ds]", when="flat", then="!flat"),
        Step("flatten", "ds = [x for (x,) in ds]", when="!flat", then="flat"),
    ],
    [Step("sum", "ds = sum(ds)", when="flat")],
    after_each="add",
)


def test_boundary_chains_have_one_step_after_each_that_it_can_follow():
    names = [[link["step"] for link in chain] for chain in GRAMMAR.edges]
    assert ["list", "add", "add", "sum"] in names
    assert ["list", "nest", "flatten", "add", "sum"] in names


@given(GRAMMAR.strategy() | st.sampled_from(GRAMMAR.edges))
def test_every_chain_that_is_drawn_or_simplified_runs(chain):
    for each in [chain, *GRAMMAR.simpler(chain)]:
        assert GRAMMAR.build(each, records=[0]) == sum(link.get("n", 0) for link in each)


def test_a_case_cannot_bring_code_of_its_own_into_a_chain():
    with pytest.raises(Refused):
        GRAMMAR.build(
            [{"step": "list"}, {"step": "add", "n": "exit()"}, {"step": "sum"}], records=[0]
        )


def test_a_strategy_is_drawn_inside_a_union_too():
    def make(records, size: Annotated[int, st.integers(1, 8)] | None = None):
        return (SavesLastIndex if size else Loader)(records)

    report = feedcheck.certify("resume", make, laws=["resume.exact"], keep_cases=False)
    assert report.results[0].case["params"] == {"size": 1}


def test_a_value_that_is_always_refused_is_named():
    def make(records, shuffle: bool):
        return Loader(records[: int("many") if shuffle else None])

    asked = {"laws": ["resume.peek"], "profile": "quick", "keep_cases": False}
    (result,) = feedcheck.certify("resume", make, **asked).results
    assert result.status == "error"
    assert result.reason.startswith(
        "shuffle=True could not be judged: the factory refused: ValueError: invalid"
    )


@given(st.lists(st.integers(1, 4), min_size=2, max_size=5))
def test_few_combinations_have_each_pair_of_listed_values(counts):
    def make(**values):
        pass

    kind = inspect.Parameter.KEYWORD_ONLY
    make.__signature__ = inspect.Signature(
        inspect.Parameter(f"p{i}", kind, annotation=Literal[tuple(range(count))])
        for i, count in enumerate(counts)
    )
    rows = Factory(make, []).pairwise
    for a, b in itertools.combinations(range(len(counts)), 2):
        assert len({(row[f"p{a}"], row[f"p{b}"]) for row in rows}) == counts[a] * counts[b]
    assert len(rows) <= 3 * max(counts) ** 2


@pytest.mark.parametrize("law", ["resume.json", "partition.cover", "epoch.once"])
@pytest.mark.parametrize("faulty", [(False, True), (True, False)])
def test_a_fault_of_one_pair_of_values_is_among_the_required_cases(law, faulty):
    def make(records, a: bool, b: bool, rank=0, world_size=1):
        own = records[rank::world_size]
        return SavesLastIndex(own[1:]) if (a, b) == faulty else Loader(own)

    asked = {"laws": [law], "profile": "required", "keep_cases": False}
    (result,) = feedcheck.certify(law.partition(".")[0], make, **asked).results
    assert (result.status, *result.case["params"].values()) == ("fail", *faulty)
