"""The laws of `deshard`. The expected value follows from how each leaf was built."""

from functools import partial
from typing import Any

from feedcheck.core import Skip, Violation, law
from feedcheck.suites.deshard import strategies
from feedcheck.suites.deshard.cases import Branch, LeafCase, Tree, TreeCase, TreeLeaf
from feedcheck.suites.deshard.strategies import leaves_of
from feedcheck.suites.deshard.subject import Desharder, changed, hosts
from feedcheck.toolkit import may_raise

several_devices = partial(hosts, fewest=2)


@law("deshard.structure", strategies.TREES, hosts=hosts)
def structure(subject: Desharder, case: TreeCase) -> None:
    """The structure is kept, each leaf gives the same result as alone, and the input is intact."""
    from feedcheck.suites.deshard.host_values import flatten

    def contents(tree: Any, read: Any = subject.as_host) -> dict[str, Any]:
        return {
            path: each if isinstance(each, type) else read(each) for path, each in flatten(tree)
        }

    plan = without_refused_leaves(subject, case.tree)
    alone = contents(subject.build(plan), lambda leaf: subject.as_host(subject.first_replica(leaf)))
    tree = subject.build_input(plan)
    before = contents(tree)
    _require_same(alone, contents(subject.first_replica(tree)), "the result")
    try:
        _require_same(before, contents(tree), "the input after the call")
    except Violation as violation:
        violation.evidence.cause = "in-place"
        raise


def without_refused_leaves(subject: Desharder, tree: Tree) -> Tree:
    """Replace with None each leaf on which the subject raises. That leaf's own law reports it."""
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
            raise Violation("changed", f"wrong structure in {what}", [detail], cause="container")
        if isinstance(wanted, tuple) and found and repr(wanted) != repr(found):
            raise changed([wanted], found, f" at {path} in {what}")
    if list(expected) != list(got):
        details = [f"expected  {list(expected)}", f"got       {list(got)}"]
        raise Violation("reordered", f"wrong order of keys in {what}", details, cause="container")


def first_of_stack(subject: Desharder, leaf: TreeLeaf) -> Any:
    """Return the expected result for a stack: row 0, or the whole tensor for a sharded DTensor."""
    a = subject.host_array(leaf)
    return a if subject.options.framework == "torch" else a[0]


@law("deshard.stacked", leaves_of(strategies.stacked), hosts=several_devices, main=True)
def stacked(subject: Desharder, case: LeafCase) -> None:
    """An array with one row on each of two or more devices gives its first row."""
    subject.require_gives(case.tree, first_of_stack(subject, case.tree))


@law("deshard.single-replica", leaves_of(strategies.single_replica), hosts=hosts)
def single_replica(subject: Desharder, case: LeafCase) -> None:
    """An array that is stacked over one device gives its only row, on any number of devices."""
    subject.require_gives(case.tree, first_of_stack(subject, case.tree))


@law("deshard.scalar", leaves_of(strategies.scalar), hosts=hosts)
def scalar(subject: Desharder, case: LeafCase) -> None:
    """Arrays and keys with no axes come back unchanged."""
    subject.require_gives(case.tree, subject.host_array(case.tree))


@law("deshard.python-leaf", leaves_of(strategies.python_leaf), hosts=hosts)
def python_leaf(subject: Desharder, case: LeafCase) -> None:
    """Python numbers and strings come back unchanged."""
    if subject.options.leaves == "arrays":
        raise Skip("leaves=arrays says that the function takes only arrays")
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
    """An array sharded on another axis gives itself, its first row or an error, never a shard."""
    a = subject.host_array(case.tree)
    with may_raise():
        subject.require_gives(case.tree, a, a[0])
