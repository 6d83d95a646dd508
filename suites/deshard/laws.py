"""The laws of `deshard`. What is expected comes from how a leaf was built, never from asking it."""

from functools import partial
from typing import Any

from feedcheck.core import Skip, Violation, law
from feedcheck.suites.deshard import strategies
from feedcheck.suites.deshard.cases import Branch, Leaf, LeafCase, Tree, TreeCase
from feedcheck.suites.deshard.strategies import leaves_of
from feedcheck.suites.deshard.subject import Desharder, changed, hosts
from feedcheck.toolkit import may_raise

several_devices = partial(hosts, fewest=2)


@law("deshard.structure", strategies.TREES, hosts=hosts)
def structure(subject: Desharder, case: TreeCase) -> None:
    """The tree's structure is kept, each leaf gives what it gives alone, the input is intact."""
    from feedcheck.suites.deshard.host_values import flatten

    def contents(tree: Any, read: Any = subject.as_host) -> dict[str, Any]:
        return {
            path: each if isinstance(each, type) else read(each) for path, each in flatten(tree)
        }

    plan = without_refused_leaves(subject, case.tree)
    alone = contents(subject.build(plan), lambda leaf: subject.as_host(subject.first_replica(leaf)))
    tree = subject.build(plan)
    before = contents(tree)
    _require_same(alone, contents(subject.first_replica(tree)), "the result")
    _require_same(before, contents(tree), "the input after the call")


def without_refused_leaves(subject: Desharder, tree: Tree) -> Tree:
    """A leaf on which the subject raises is a matter for that leaf's own law."""
    if isinstance(tree, Branch):
        children = (without_refused_leaves(subject, child) for child in tree.children)
        return Branch(tree.container, tuple(children))
    with may_raise():
        if tree is not None:
            subject.as_host(subject.first_replica(subject.build(tree)))
        return tree
    return None


def _require_same(expected: dict[str, Any], got: dict[str, Any], what: str) -> None:
    def kind(part: Any) -> str:
        return "absent" if part is None else part.__name__ if isinstance(part, type) else "a leaf"

    for path in {**expected, **got}:
        wanted, found = expected.get(path), got.get(path)
        if kind(wanted) != kind(found):
            detail = f"{path} should be {kind(wanted)}, and is {kind(found)}"
            raise Violation("changed", f"another structure in {what}", [detail])
        if isinstance(wanted, tuple) and found and repr(wanted) != repr(found):
            raise changed([wanted], found, f" at {path} in {what}")
    if list(expected) != list(got):
        details = [f"expected  {list(expected)}", f"got       {list(got)}"]
        raise Violation("reordered", f"another order of keys in {what}", details)


def first_of_stack(subject: Desharder, leaf: Leaf) -> Any:
    """A sharded DTensor is one tensor in pieces, so its first replica is the whole of it."""
    a = subject.host_array(leaf)
    return a if subject.options.framework == "torch" else a[0]


@law("deshard.stacked", leaves_of(strategies.stacked), hosts=several_devices, main=True)
def stacked(subject: Desharder, case: LeafCase) -> None:
    """One whole row on each of two or more devices gives the first row."""
    subject.require_gives(case.tree, first_of_stack(subject, case.tree))


@law("deshard.single-replica", leaves_of(strategies.single_replica), hosts=hosts)
def single_replica(subject: Desharder, case: LeafCase) -> None:
    """A stack over one device gives its row, however many devices the host has."""
    subject.require_gives(case.tree, first_of_stack(subject, case.tree))


@law("deshard.scalar", leaves_of(strategies.scalar), hosts=hosts)
def scalar(subject: Desharder, case: LeafCase) -> None:
    """Arrays and keys with no axes come back unchanged."""
    subject.require_gives(case.tree, subject.host_array(case.tree))


@law("deshard.python-leaf", leaves_of(strategies.python_leaf), hosts=hosts)
def python_leaf(subject: Desharder, case: LeafCase) -> None:
    """Python numbers and strings come back unchanged."""
    if subject.options.leaves == "arrays":
        raise Skip("option leaves is arrays")
    subject.require_gives(case.tree, subject.host_array(case.tree))


@law("deshard.single-device", leaves_of(strategies.single_device), hosts=hosts)
def single_device(subject: Desharder, case: LeafCase) -> None:
    """A numpy or single-device array gives itself, or its first row with unplaced=index."""
    a = subject.host_array(case.tree)
    subject.require_gives(case.tree, a if subject.options.unplaced == "keep" else a[0])


@law("deshard.replicated", leaves_of(strategies.replicated), hosts=hosts)
def replicated(subject: Desharder, case: LeafCase) -> None:
    """A fully replicated array gives itself."""
    subject.require_gives(case.tree, subject.host_array(case.tree))


@law("deshard.no-fragment", leaves_of(strategies.no_fragment), hosts=several_devices)
def no_fragment(subject: Desharder, case: LeafCase) -> None:
    """An array sharded on another axis raises, or gives itself or its first row; never a piece."""
    a = subject.host_array(case.tree)
    with may_raise():
        subject.require_gives(case.tree, a, a[0])
