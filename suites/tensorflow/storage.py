"""The laws about what TensorFlow reads from files: saved models and the debugger's dumps."""

import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

from hypothesis import strategies as st
from msgspec import Meta, Struct

from feedcheck.core import calling, law
from feedcheck.suites.tensorflow.subject import (
    Library,
    cases,
    hosts,
    plain,
    require_equal,
    require_refusal,
)

# These name only devices of this process.
Device = Literal["/job:localhost", "CPU:0", "/job:localhost/replica:0/task:0/device:CPU:0"]
_DEVICES: list[Device] = ["/job:localhost", "CPU:0", "/job:localhost/replica:0/task:0/device:CPU:0"]
Malformed = Literal["not a device", "/cpu:0:0", "/device:CPU:first"]
_MALFORMED: list[Malformed] = ["not a device", "/cpu:0:0", "/device:CPU:first"]


class Load(Struct, frozen=True):
    variables: Annotated[list[list[int]], Meta(min_length=1)]
    device: Device
    malformed: Malformed = "not a device"


class Dump(Struct, frozen=True):
    """The debugger's file sets in one folder, each with its run id and its number of traces."""

    file_sets: Annotated[list[tuple[str, Annotated[int, Meta(ge=0)]]], Meta(min_length=1)]


def _restore_devices(tf: Any, folder: str, options: Any) -> list[Any]:
    """Return the devices of the restore ops, by loading the model into a graph that is not run."""
    with tf.Graph().as_default() as graph:
        tf.saved_model.load(folder, options=options)
    restores = [op for op in graph.get_operations() if op.type == "RestoreV2"]
    return [tf.DeviceSpec.from_string(op.device) for op in restores]


@law(
    "tensorflow.load-options",
    cases(
        st.builds(
            Load,
            st.lists(st.lists(st.integers(-99, 99), max_size=4), min_size=1, max_size=3),
            st.sampled_from(_DEVICES),
            st.sampled_from(_MALFORMED),
        ),
        *(Load([[1, 2], [3]], *pair) for pair in zip(_DEVICES, _MALFORMED, strict=True)),
    ),
    hosts=hosts,
)
def load_options(subject: Library, case: Load) -> None:
    """With `LoadOptions(experimental_io_device=)` values load unchanged, the restore runs on the
    device asked for, and a malformed device raises ValueError.
    """
    tf, kind = subject.target, subject.api("saved_model.LoadOptions")
    with tempfile.TemporaryDirectory() as folder:
        with calling("tf.saved_model.save()"):
            saved = tf.Module()
            saved.kept = [tf.Variable(values, dtype="float32") for values in case.variables]
            tf.saved_model.save(saved, folder)
        with calling(f"tf.saved_model.load() on {case.device}"):
            options = kind(experimental_io_device=case.device)
            loaded = tf.saved_model.load(folder, options=options)
            require_equal("what was loaded", [*map(plain, saved.kept)], [*map(plain, loaded.kept)])
            asked = tf.DeviceSpec.from_string(case.device)
            devices = _restore_devices(tf, folder, options)
        # A placement may be more specific than the request, but must agree with all of it.
        shown = {
            case.device if each.make_merged_spec(asked) == each else each.to_string()
            for each in devices
        }
        require_equal("the device of the restore", {case.device}, shown)
        require_refusal(
            f"loading on the device {case.malformed!r}",
            ValueError,
            lambda: tf.saved_model.load(
                folder, options=kind(experimental_io_device=case.malformed)
            ),
        )


def _write(subject: Library, folder: str, case: Dump) -> list[str]:
    """Write each file set as a separate host would, and return the names of all traces."""
    writer_kind = subject.api("python.debug.lib.debug_events_writer.DebugEventsWriter")
    trace_kind = subject.api("core.protobuf.debug_event_pb2.GraphExecutionTrace")
    names = []
    for number, (run, traces) in enumerate(case.file_sets):
        # TensorFlow keeps one writer per folder, so each set is written elsewhere and then moved.
        with tempfile.TemporaryDirectory() as apart, calling("DebugEventsWriter"):
            writer = writer_kind(apart, tfdbg_run_id=run)
            for index in range(traces):
                names.append(f"set {number}, trace {index}")
                writer.WriteGraphExecutionTrace(trace_kind(op_name=names[-1]))
            writer.FlushNonExecutionFiles()
            writer.FlushExecutionFiles()
            writer.Close()
            for file in Path(apart).iterdir():
                file.rename(Path(folder, f"tfdbg_events.host{number}{file.suffix}"))
    return names


@law(
    "tensorflow.run-id",
    cases(
        st.builds(
            Dump,
            st.lists(
                st.tuples(st.sampled_from(["a", "a", "a", "b", "aa"]), st.integers(0, 3)),
                min_size=1,
                max_size=4,
            ),
        ),
        Dump([("a", 1)]),
        Dump([("a", 1), ("a", 2)]),
        Dump([("a", 1), ("b", 1)]),
        Dump([("a", 0), ("a", 1), ("aa", 1)]),
    ),
    hosts=hosts,
)
def run_id(subject: Library, case: Dump) -> None:
    """The debugger's file sets with one `tfdbg_run_id` load together, and two ids in one folder
    raise ValueError.
    """
    reader_kind = subject.api("python.debug.lib.debug_events_reader.DebugEventsReader")
    runs = {run for run, _ in case.file_sets}
    with tempfile.TemporaryDirectory() as folder:
        written = _write(subject, folder, case)
        if len(runs) > 1:
            call = f"reading the runs {sorted(runs)} from one folder"
            return require_refusal(call, ValueError, lambda: reader_kind(folder).close())
        with calling("DebugEventsReader"), reader_kind(folder) as reader:
            require_equal("tfdbg_run_id()", runs, {reader.tfdbg_run_id()})
            files = reader.graph_execution_traces_iterators()
            read = [event.graph_execution_trace.op_name for file in files for event, _ in file]
    require_equal("the list of traces", sorted(written), sorted(read))
