"""TensorFlow's strategies over several logical devices of one CPU."""

import contextlib
import functools
from typing import Any

from feedcheck.core import SetAside, Skip
from feedcheck.toolkit import Trial

LOGICAL_CPUS = 4


def tensorflow_for(trial: Trial) -> Any:
    """Import TensorFlow. In a child, split its CPU first; a caller's own process stays as it is."""
    import tensorflow as tf

    if trial.host is not None:
        # It is too late once the runtime has started; `strategy` then says what is missing.
        with contextlib.suppress(RuntimeError):
            split = [tf.config.LogicalDeviceConfiguration()] * LOGICAL_CPUS
            tf.config.set_logical_device_configuration(
                tf.config.list_physical_devices("CPU")[0], split
            )
    return tf


def strategy_code(kind: str, replicas: int = 1) -> str:
    """The expression that makes a strategy: default, one-device, mirrored or central-storage."""
    devices = [f"CPU:{index}" for index in range(replicas)]
    return {
        "default": "tf.distribute.get_strategy()",
        "one-device": "tf.distribute.OneDeviceStrategy('CPU:0')",
        "mirrored": f"tf.distribute.MirroredStrategy({devices})",
        "central-storage": f"tf.distribute.experimental.CentralStorageStrategy({devices})",
    }[kind]


def split_cpu_code(replicas: int) -> str:
    """What a standalone script must run before it makes a strategy."""
    return (
        "cpu = tf.config.list_physical_devices('CPU')[0]\n"
        "tf.config.set_logical_device_configuration("
        f"cpu, [tf.config.LogicalDeviceConfiguration()] * {replicas})"
    )


def strategy(trial: Trial, kind: str, replicas: int = 1) -> Any:
    """A strategy, made once. A case that needs more devices than there are is not a pass."""
    available = len(tensorflow_for(trial).config.list_logical_devices("CPU"))
    if replicas <= available:
        return _made(strategy_code(kind, replicas))
    reason = f"TensorFlow has {available} logical CPU here, and some cases need more"
    if trial.host is not None:
        raise Skip(
            f"{reason}: its runtime was started while the subject was imported", unavailable=True
        )
    raise SetAside(reason, skips_law=True, unavailable=True)


@functools.cache
def _made(code: str) -> Any:
    import tensorflow as tf

    return eval(code, {"tf": tf})
