"""A Keras model that reports which rows it was given. Standalone scripts copy this code."""

from typing import Any

# Ids from 1 to SLOTS - 1 each have a counter. Other values are clipped to the first or last one.
SLOTS = 128


def counting_model(built: bool, steps_per_execution: int) -> tuple[Any, Any]:
    """Return an identity model, and a function that lists the ids it has seen in this epoch."""
    import keras

    class Identity(keras.Model):  # type: ignore[misc]
        def build(self, shape: Any) -> None:
            self.bias = self.add_weight(shape=(), initializer="zeros")

        def call(self, x: Any) -> Any:
            return keras.ops.add(x, self.bias)

    class RowCounter(keras.metrics.Metric):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__(name="rows")
            self.counts = self.add_variable(shape=(SLOTS,), initializer="zeros")

        def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
            ids = keras.ops.clip(keras.ops.cast(y_true[:, 0], "int32"), 0, SLOTS - 1)
            self.counts.assign_add(keras.ops.sum(keras.ops.one_hot(ids, SLOTS), axis=0))

        def result(self) -> Any:
            return keras.ops.sum(self.counts)

    model, counter = Identity(), RowCounter()
    if built:
        model.build((None, 1))
    model.compile(
        keras.optimizers.SGD(0.0), "mse", metrics=[counter], steps_per_execution=steps_per_execution
    )

    def seen() -> list[int]:
        counts = counter.counts.numpy().tolist()
        return [id for id, count in enumerate(counts) for _ in range(round(count))]

    return model, seen


def rows_fitted(model: Any, seen: Any, data: dict[str, Any], epochs: int) -> list[list[int]]:
    """Run `fit`, with its default shuffling, and return the sorted ids of each epoch."""
    import keras

    found: list[list[int]] = []
    watch = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: found.append(seen()))
    model.fit(**data, epochs=epochs, callbacks=[watch], verbose=0)
    return found


def rows_evaluated(model: Any, seen: Any, data: dict[str, Any], epochs: int) -> list[list[int]]:
    """Run `evaluate` once per epoch, and return the sorted ids of each call."""
    found = []
    for _ in range(epochs):
        model.evaluate(**data, verbose=0)
        found.append(seen())
    return found


def rows_predicted(model: Any, seen: Any, data: dict[str, Any], epochs: int) -> list[list[Any]]:
    """Run `predict` once per epoch, and return the ids that each call returned, in order."""
    data = {name: value for name, value in data.items() if name != "y"}
    outputs = [model.predict(**data, verbose=0).ravel().tolist() for _ in range(epochs)]
    return [[int(id) if id % 1 == 0 else id for id in output] for output in outputs]


def keras_arguments(data: Any, batch_size: int) -> dict[str, Any]:
    """Return Keras's arguments for this data. Only a pair of arrays needs a batch size."""
    if isinstance(data, tuple):
        return {"x": data[0], "y": data[1], "batch_size": batch_size}
    return {"x": data}
