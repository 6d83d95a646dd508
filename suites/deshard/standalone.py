"""Writes a saved `deshard` case as a standalone script."""

import textwrap
from typing import TYPE_CHECKING

from feedcheck.suites.common.tf_distribute import split_cpu_code
from feedcheck.suites.deshard.cases import LeafCase, TreeCase, code_of
from feedcheck.toolkit import program
from feedcheck.toolkit.rank_runtimes import rank_environment

if TYPE_CHECKING:
    from feedcheck.suites.deshard.subject import Desharder

_TREE = """
def contents(tree, read=as_host):
    return [(path, each if isinstance(each, type) else read(each)) for path, each in flatten(tree)]


expected = contents({tree}, lambda leaf: as_host(subject(leaf)))
tree = {tree}
before = contents(tree)
got = contents(subject(tree))
assert got == expected, f"expected {{expected}}, got {{got}}"
assert contents(tree) == before, "the input was changed"
"""
_LEAF = """
a = {host}
acceptable = [as_host(each){part} for each in {acceptable}]
tree = {tree}
try:
    got = as_host(subject(tree)){part}
except Exception:
    {on_exception}
assert got in acceptable, f"expected {{acceptable[0]}}, got {{got}}"
"""
_IN_RANKS = """
def on_rank(rank, ports, store):
    join_{runtime}(rank, ports, store)
{body}


if __name__ == "__main__":
    spawn, ranks = multiprocessing.get_context("spawn"), []
    shared = free_ports({size}), tempfile.mkdtemp() + "/store"
    for number, environment in enumerate({environments}):
        os.environ.update(environment)
        ranks.append(spawn.Process(target=on_rank, args=(number, *shared)))
        ranks[-1].start()
    for process in ranks:
        process.join()
    sys.exit(any(process.exitcode for process in ranks))
"""


def standalone_script(subject: "Desharder", law: str, case: LeafCase | TreeCase) -> str:
    from feedcheck.suites.deshard.laws import without_refused_leaves
    from feedcheck.suites.deshard.subject import RANKS

    if isinstance(case, TreeCase):
        (tree, *_) = subject.on_every_rank(without_refused_leaves, case.tree)
        body = _TREE.format(tree=code_of(tree))
    else:
        indexed = law == "deshard.single-device" and subject.options.unplaced == "index"
        first_row = indexed or law in ("deshard.stacked", "deshard.single-replica")
        lenient = law == "deshard.no-fragment"
        body = _LEAF.format(
            host=case.tree.host_code,
            tree=case.tree.code,
            acceptable="[a, a[0]]" if lenient else "[a[0]]" if first_row else "[a]",
            on_exception="raise SystemExit(0)" if lenient else "raise",
            part="[1:]" if case.tree.placement == "python" else "",
        )
    framework = subject.options.framework
    uses = [f"feedcheck.suites.deshard.{name}_values" for name in ("host", framework)]
    if subject.spans_processes:
        body = _IN_RANKS.format(
            runtime=subject.options.ranks_run,
            body=textwrap.indent(body.strip(), "    "),
            size=RANKS,
            environments=[rank_environment(rank, RANKS) for rank in range(RANKS)],
        )
        return program(subject, body, uses=[*uses, "feedcheck.toolkit.rank_runtimes"])
    setup = {
        "jax": "import jax\n\njax.config.update('jax_platforms', 'cpu')\n"
        f"jax.config.update('jax_num_cpu_devices', {case.devices})",
        "tensorflow": f"import tensorflow as tf\n\n{split_cpu_code(case.devices)}",
    }[framework]
    return program(subject, body, uses=uses, setup=setup)
