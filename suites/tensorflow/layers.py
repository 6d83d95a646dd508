"""The law about the states that `tf.keras.layers.ConvLSTM2D` returns."""

import inspect
from typing import Annotated

from hypothesis import strategies as st
from msgspec import Meta, Struct

from feedcheck.core import Violation, calling, law
from feedcheck.suites.tensorflow.subject import Library, cases, hosts, plain, require_equal

Size = Annotated[int, Meta(ge=1, le=8)]


class Clip(Struct, frozen=True):
    frames: Size
    filters: Size = 1
    kernel: Size = 1
    return_sequences: bool = False
    go_backwards: bool = False
    seed: Annotated[int, Meta(ge=0)] = 0


@law(
    "tensorflow.conv-lstm",
    cases(
        st.builds(
            Clip,
            st.integers(1, 4),
            st.integers(1, 3),
            st.integers(1, 3),
            st.booleans(),
            st.booleans(),
            st.integers(0, 999),
        ),
        Clip(2),
        Clip(3, 2, 2, return_sequences=True),
        Clip(2, 1, 3, return_sequences=True, go_backwards=True),
    ),
    hosts=hosts,
)
def conv_lstm(subject: Library, case: Clip) -> None:
    """`return_state` is a named parameter of `ConvLSTM2D`, and the last output equals the returned
    hidden state.
    """
    import numpy as np

    tf, kind = subject.target, subject.api("keras.layers.ConvLSTM2D")
    with calling("reading the signature of ConvLSTM2D", judged=False):
        signature = inspect.signature(kind)
    if "return_state" not in signature.parameters:
        details = [f"its parameters are {', '.join(signature.parameters)}"]
        raise Violation("missing", "ConvLSTM2D has no parameter return_state", details)
    clips = np.random.default_rng(case.seed).normal(size=(2, case.frames, 3, 4, 2))
    with calling("ConvLSTM2D(return_state=True)"):
        layer = kind(
            case.filters,
            case.kernel,
            padding="same",
            data_format="channels_last",
            kernel_initializer=tf.keras.initializers.GlorotUniform(case.seed),
            recurrent_initializer=tf.keras.initializers.GlorotUniform(case.seed + 1),
            return_sequences=case.return_sequences,
            go_backwards=case.go_backwards,
            return_state=True,
        )
        results = layer(tf.constant(clips, "float32"))
    count = len(results) if isinstance(results, list | tuple) else 1
    require_equal("the number of results (output, hidden state, cell state)", 3, count)
    output, hidden, cell = results
    for state in (hidden, cell):
        require_equal("the shape of a state", [2, 3, 4, case.filters], plain(state)[1])
    last = output[:, -1] if case.return_sequences else output
    require_equal("the hidden state", plain(last), plain(hidden))
