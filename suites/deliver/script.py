"""A saved deliver case as a program of its own."""

import itertools
from typing import TYPE_CHECKING

from feedcheck.suites.common import tf_distribute
from feedcheck.suites.common.scripts import program
from feedcheck.suites.deliver.cases import Source
from feedcheck.suites.deliver.reading import one_epoch, rows_of
from feedcheck.suites.deliver.sources import (
    arrays,
    distributed,
    from_function,
    generator,
    grain_dataset,
    grain_loader,
    py_dataset,
    tf_data,
    torch_iterable,
    torch_map,
)
from feedcheck.suites.deliver.training import (
    counting_model,
    keras_arguments,
    rows_evaluated,
    rows_fitted,
    rows_predicted,
)

if TYPE_CHECKING:
    from feedcheck.suites.deliver.subject import DataAdapter

# What a script may call. `program` writes out those that it does, by following these imports.
__all__ = [
    "arrays",
    "counting_model",
    "distributed",
    "from_function",
    "generator",
    "grain_dataset",
    "grain_loader",
    "keras_arguments",
    "one_epoch",
    "py_dataset",
    "rows_of",
    "tf_data",
    "torch_iterable",
    "torch_map",
]

# The end-to-end laws, and the function that calls Keras for each.
RUNS = {
    "deliver.fit": rows_fitted,
    "deliver.evaluate": rows_evaluated,
    "deliver.predict": rows_predicted,
}


def standalone_script(subject: "DataAdapter", law: str, source: Source) -> str:
    lines = []
    if source.kind == "distributed":
        lines += ["import tensorflow as tf\n", tf_distribute.split_cpu_code(source.replicas)]
    sized = source.kind == "arrays" and subject.takes_batch_size
    adapted = f"subject(source{f', batch_size={source.batch}' if sized else ''})"
    check = _end_to_end if law in RUNS else _adapter_alone
    lines += [
        *subject.describe(source),
        *check(subject, law, source, adapted),
        "if got != expected:",
        '    raise SystemExit(f"expected {expected}\\ngot      {got}")',
    ]
    title, _, rest = program(subject, "\n".join(lines), uses=__name__).partition("\n\n")
    if not subject.trial.host:
        return f"{title}\n\n{rest}"
    # Ahead of everything, since the subject may import Keras.
    backend = f"import os\n\nos.environ['KERAS_BACKEND'] = {subject.trial.host!r}"
    return f"{title}\n\n{backend}\n\n{rest}"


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
