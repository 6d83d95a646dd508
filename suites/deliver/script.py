"""A saved deliver case as a program of its own."""

import itertools
from typing import TYPE_CHECKING

from feedcheck.suites.common import tf_distribute
from feedcheck.suites.deliver import reading, sources, training
from feedcheck.suites.deliver.cases import Source
from feedcheck.toolkit.script import program

if TYPE_CHECKING:
    from feedcheck.suites.deliver.subject import DataAdapter

# The end-to-end laws, and the function that calls Keras for each.
RUNS = {
    "deliver.fit": training.rows_fitted,
    "deliver.evaluate": training.rows_evaluated,
    "deliver.predict": training.rows_predicted,
}


def standalone_script(subject: "DataAdapter", law: str, source: Source) -> str:
    setup = []
    if subject.trial.host:
        setup += ["import os", f"os.environ['KERAS_BACKEND'] = {subject.trial.host!r}"]
    if source.kind == "distributed":
        setup += ["import tensorflow as tf", tf_distribute.split_cpu_code(source.replicas)]
    sized = source.kind == "arrays" and subject.takes_batch_size
    adapted = f"subject(source{f', batch_size={source.batch}' if sized else ''})"
    check = _end_to_end if law in RUNS else _adapter_alone
    lines = [
        *subject.describe(source),
        *check(subject, law, source, adapted),
        "if got != expected:",
        '    raise SystemExit(f"expected {expected}\\ngot      {got}")',
    ]
    uses = [module.__name__ for module in (sources, reading, training)]
    return program(subject, "\n".join(lines), uses=uses, setup="\n\n".join(setup))


def _adapter_alone(subject: "DataAdapter", law: str, source: Source, adapted: str) -> list[str]:
    own = subject.own_batches(source)
    batches = f"one_epoch(adapted{', is_distributed=True' if source.kind == 'distributed' else ''})"
    epoch = f"[rows_of(batch) for _, batch in zip(range({2 * source.rows + 1}), {batches})]"
    lines = [f"adapted = {adapted}"]
    if law == "deliver.num-batches":
        count = f"len({epoch})" if subject.chooses_batches(source) else f"{len(own)}  # {own}"
        return [*lines, "got = adapted.num_batches", f"expected = None if got is None else {count}"]
    if subject.chooses_batches(source):
        own, epoch = list(itertools.chain(*own)), f"sum({epoch}, [])"
    passes = 3 if law == "deliver.epochs" else 1
    return [*lines, f"expected = [{own}] * {passes}", f"got = [{epoch} for _ in expected]"]


def _end_to_end(subject: "DataAdapter", law: str, source: Source, adapted: str) -> list[str]:
    rows = list(itertools.chain(*subject.own_batches(source)))
    data = adapted if subject.options.end_to_end == "result" else "source"
    scope = "with strategy.scope():\n    " if source.kind == "distributed" else ""
    model = f"built={source.built}, steps_per_execution={source.steps_per_execution}"
    epochs = subject.epochs_for(source)
    return [
        f"{scope}model, seen = counting_model({model})",
        f"data = keras_arguments({data}, batch_size={source.batch})",
        f"expected = [{rows if law == 'deliver.predict' else sorted(rows)}] * {epochs}",
        f"got = {RUNS[law].__name__}(model, seen, data, epochs={epochs})",
    ]
