"""Calls the user's function on placed arrays, in processes with 1, 2 or 4 devices."""

import contextlib
import importlib
import os
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from feedcheck.core import CannotJudge, Host, SetAside, Skip, Subject, Violation, calling
from feedcheck.core.addresses import load
from feedcheck.core.child_group import require_address
from feedcheck.core.phrases import counted, shortened
from feedcheck.suites.common import tf_distribute
from feedcheck.suites.deshard.cases import LeafCase, Tree, TreeCase, TreeLeaf, code_of
from feedcheck.suites.deshard.standalone import standalone_script
from feedcheck.toolkit import Trial, may_raise
from feedcheck.toolkit.rank_runtimes import JAX_DEVICES_PER_RANK, ranks_for, runtime_host

DEVICE_COUNTS = (1, 2, 4)
RANKS = 2


class Options(Struct, frozen=True):
    unplaced: Annotated[
        Literal["keep", "index"],
        Meta(description="Whether a numpy or single-device array gives itself, or its first row."),
    ] = "keep"
    framework: Annotated[
        Literal["jax", "tensorflow", "torch"],
        Meta(description="The framework whose distributed values the function takes."),
    ] = "jax"
    leaves: Annotated[
        Literal["any", "arrays"],
        Meta(description="Whether the subject takes Python numbers and strings as leaves."),
    ] = "any"
    runtime: Annotated[
        Literal["none", "jax", "torch"],
        Meta(description="With jax, arrays span two processes. A DTensor always does."),
    ] = "none"

    @property
    def ranks_run(self) -> str:
        """Return the distributed runtime in which the cases run, or "none"."""
        if self.runtime not in ("none", self.framework):
            raise CannotJudge(f"runtime={self.runtime} needs --set framework={self.runtime}.")
        return "torch" if self.framework == "torch" else self.runtime


def hosts(options: Options, fewest: int = 1) -> Sequence[Host]:
    if options.framework != "jax" or options.ranks_run != "none":
        return [runtime_host(options.ranks_run)]
    flag = "--xla_force_host_platform_device_count="
    flags = re.sub(rf"{flag}\d+", "", os.environ.get("XLA_FLAGS", "")).strip()
    return [
        Host(
            counted(count, "device"),
            {
                "JAX_PLATFORMS": "cpu",
                "JAX_NUM_CPU_DEVICES": str(count),
                "XLA_FLAGS": f"{flags} {flag}{count}".strip(),
            },
        )
        for count in DEVICE_COUNTS
        if count >= fewest
    ]


class Desharder(Subject[Options]):
    control = "the function was given a leaf with other values"

    def prepare(self) -> None:
        self.require_arguments("tree")
        self.spans_processes = self.options.ranks_run != "none"
        self.devices = self._count_devices()

    def _count_devices(self) -> int:
        if self.spans_processes:
            return RANKS * (JAX_DEVICES_PER_RANK if self.options.runtime == "jax" else 1)
        if self.options.framework == "tensorflow":
            return len(tf_distribute.tensorflow_for(self.trial).config.list_logical_devices("CPU"))
        import jax

        count = len(jax.devices("cpu"))
        if self.trial.host not in (None, counted(count, "device")):
            raise Skip(
                f"a host of {self.trial.host} cannot be set up: JAX has {count} once the subject "
                "is imported. Does its module set the device count?",
                unavailable=True,
            )
        return count

    def judge(self, check: Callable[[Any, Any], None], case: LeafCase | TreeCase) -> None:
        if case.devices != self.devices:
            raise SetAside(f"the case is for a host of {counted(case.devices, 'device')}")
        if self.spans_processes:
            self.on_every_rank(_check, self.trial.law, case)
        else:
            check(self, case)

    def on_every_rank(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Call `function(subject, *arguments)` in each rank, or here if there are no ranks."""
        if not self.spans_processes:
            return [function(self, *arguments)]
        call = (require_address(self.trial), self.options, self.sabotaged, function, *arguments)
        ranks = ranks_for(self.trial, self.options.ranks_run, RANKS)
        return ranks.each(self.trial.timeout, _in_rank, [call] * RANKS)

    def build(self, tree: Tree) -> Any:
        return self._evaluate(code_of(tree))

    def build_input(self, tree: Tree) -> Any:
        """Build the tree to give the subject. The control builds it from other values."""
        if not self.sabotaged:
            return self.build(tree)
        from feedcheck.suites.deshard.host_values import other_rows

        if isinstance(tree, TreeLeaf) and tree.placement == "python":
            tree = replace(tree, variant=tree.variant + 1)
        return self._evaluate(code_of(tree), rows=other_rows)

    def host_array(self, leaf: TreeLeaf) -> Any:
        return self._evaluate(leaf.host_code)

    def first_replica(self, tree: Any) -> Any:
        with calling("the subject"):
            return self.target(tree)

    def as_host(self, value: Any) -> tuple[str, tuple[int, ...], Any]:
        """Return a leaf's dtype, shape and values."""
        from feedcheck.suites.deshard.host_values import as_host

        with calling("reading the result"):
            return as_host(value)

    def require_gives(self, leaf: TreeLeaf, *acceptable: Any) -> None:
        result = self.build_input(leaf)
        # A law may allow an exception, so under the control the input then stands for the result.
        with may_raise() if self.sabotaged else contextlib.nullcontext():
            result = self.first_replica(result)
        got = self.as_host(result)
        wanted = [self.as_host(each) for each in acceptable]
        if leaf.placement == "python":  # A Python value has a type but no dtype.
            got = (wanted[0][0] if type(got[2]) is type(wanted[0][2]) else got[0], *got[1:])
        if not any(_same(each, got) for each in wanted):
            raise changed(wanted, got)

    def facts(self, case: LeafCase | TreeCase) -> dict[str, Any]:
        return (
            {"rows": case.tree.shape[0]} if isinstance(case, LeafCase) and case.tree.shape else {}
        )

    def describe(self, case: LeafCase | TreeCase) -> list[str]:
        return [f"devices={case.devices}", f"  tree = {shortened(code_of(case.tree), 600)}"]

    def script(self, law: str, case: LeafCase | TreeCase) -> str:
        return standalone_script(self, law, case)

    def _evaluate(self, code: str, **overrides: Any) -> Any:
        names: dict[str, Any] = {}
        for module in ("host", self.options.framework):
            names |= vars(importlib.import_module(f"feedcheck.suites.deshard.{module}_values"))
        with calling(f"building {shortened(code, 200)}", judged=False):
            return eval(code, names | overrides)


def _same(expected: tuple[Any, ...], got: tuple[Any, ...]) -> bool:
    # Dtypes are compared first, because `==` on the values of an object array may not be a bool.
    return expected[:2] == got[:2] and expected[2] == got[2]


def changed(wanted: Sequence[tuple[Any, ...]], got: tuple[Any, ...], where: str = "") -> Violation:
    def shown(dtype: str, shape: tuple[int, ...], values: Any) -> str:
        return f"{dtype}{list(shape)}  {shortened(repr(values), 120)}"

    aspect = "shape" if wanted[0][1] != got[1] else "dtype" if wanted[0][0] != got[0] else "values"
    lines = [
        f"{'or' if index else 'expected':<8}  {shown(*each)}" for index, each in enumerate(wanted)
    ]
    lines.append(f"got       {shown(*got)}")
    return Violation("changed", f"wrong {aspect}{where}", lines, cause=aspect)


def _in_rank(
    address: str, options: Options, sabotaged: bool, function: Callable[..., Any], *arguments: Any
) -> Any:
    subject = Desharder(load(address), options, Trial())
    subject.sabotaged = sabotaged
    return function(subject, *arguments)


def _check(subject: Desharder, law: str, case: LeafCase | TreeCase) -> None:
    """Run a law in a rank. The law is named by its id, because its function cannot be pickled."""
    from feedcheck.suites.deshard import contract

    contract.law(law).check(subject, case)
