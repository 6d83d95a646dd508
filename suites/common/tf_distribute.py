"""Runs TensorFlow's distribution strategies on one CPU that is split into logical devices."""

import contextlib
import functools
from typing import Any

from feedcheck.core import SetAside, Skip
from feedcheck.toolkit import Trial

LOGICAL_CPUS = 4


def tensorflow_for(trial: Trial) -> Any:
    """Import TensorFlow. In a child process, also split the CPU into logical devices."""
    import tensorflow as tf

    if trial.host is not None:
        # This fails once TensorFlow has started, and `strategy` then reports the missing devices.
        with contextlib.suppress(RuntimeError):
            split = [tf.config.LogicalDeviceConfiguration()] * LOGICAL_CPUS
            tf.config.set_logical_device_configuration(
                tf.config.list_physical_devices("CPU")[0], split
            )
    return tf


def strategy_code(kind: str, replicas: int = 1) -> str:
    """Return the code for a default, one-device, mirrored or central-storage strategy."""
    devices = [f"CPU:{index}" for index in range(replicas)]
    return {
        "default": "tf.distribute.get_strategy()",
        "one-device": "tf.distribute.OneDeviceStrategy('CPU:0')",
        "mirrored": f"tf.distribute.MirroredStrategy({devices})",
        "central-storage": f"tf.distribute.experimental.CentralStorageStrategy({devices})",
    }[kind]


def split_cpu_code(replicas: int) -> str:
    """Return the code that a standalone script must run before it makes a strategy."""
    return (
        "cpu = tf.config.list_physical_devices('CPU')[0]\n"
        "tf.config.set_logical_device_configuration("
        f"cpu, [tf.config.LogicalDeviceConfiguration()] * {replicas})"
    )


def strategy(trial: Trial, kind: str, replicas: int = 1) -> Any:
    """Return a cached strategy. If it needs more devices than exist, the law cannot pass."""
    available = len(tensorflow_for(trial).config.list_logical_devices("CPU"))
    if replicas <= available:
        return _made(strategy_code(kind, replicas))
    reason = f"TensorFlow has {available} logical CPU here, and some cases need more"
    if trial.host is not None:
        raise Skip(
            f"{reason}: importing your code started TensorFlow before the CPU could be split",
            unavailable=True,
        )
    raise SetAside(reason, skips_law=True, unavailable=True)


@functools.cache
def _made(code: str) -> Any:
    import tensorflow as tf

    return eval(code, {"tf": tf})
