"""The laws about TensorFlow's device APIs. They never contact another machine."""

import inspect
import sys
from collections.abc import Mapping
from typing import Any, Literal

from feedcheck.core import CannotJudge, Skip, Violation, calling, law
from feedcheck.suites.tensorflow.subject import Library, hosts, only, require_equal, require_refusal

Argument = Literal["cpu", "name", "none", "list", "logical device", "made-up device"]
_DETAILS = "config.experimental.get_device_details"


def _details(subject: Library, device: Any) -> Mapping[str, Any]:
    with calling(f"get_device_details({device!r})"):
        details = subject.api(_DETAILS)(device)
    if not isinstance(details, Mapping):
        raise CannotJudge(f"get_device_details returned a {type(details).__name__}, not a dict.")
    return details


@law(
    "tensorflow.device-details",
    only("cpu", "name", "none", "list", "logical device", "made-up device"),
    hosts=hosts,
)
def device_details(subject: Library, argument: Argument) -> None:
    """`get_device_details` gives `{}` for a CPU, and raises ValueError for anything but a real
    physical device.
    """
    config, function = subject.api("config"), subject.api(_DETAILS)
    with calling("listing the devices"):
        cpu = config.list_physical_devices("CPU")[0]
        others = {
            "name": cpu.name,
            "none": None,
            "list": [cpu],
            "logical device": config.LogicalDevice("/device:CPU:0", "CPU"),
            "made-up device": config.PhysicalDevice("/physical_device:CPU:99", "CPU"),
        }
    if argument == "cpu":
        return require_equal("get_device_details() of a CPU", {}, _details(subject, cpu))
    other = others[argument]
    require_refusal(f"get_device_details({other!r})", ValueError, lambda: function(other))


@law("tensorflow.gpu-details", only("every GPU"), hosts=hosts)
def gpu_details(subject: Library, _: Literal["every GPU"]) -> None:
    """`get_device_details` gives a name and a compute capability for a GPU."""
    with calling("listing the devices"):
        gpus = subject.api("config.list_physical_devices")("GPU")
        # The documentation promises a compute capability for NVIDIA's devices only.
        is_nvidia = not subject.api("test.is_built_with_rocm")() and sys.platform != "darwin"
    if not gpus:
        raise Skip("TensorFlow sees no GPU here", unavailable=True)
    for gpu in gpus:
        details = _details(subject, gpu)
        name, capability = details.get("device_name"), details.get("compute_capability")
        shown = [f"get_device_details({gpu.name}) is {details!r}"]
        if not (isinstance(name, str) and name):
            raise Violation("missing", "a GPU has no device_name", shown)
        is_pair = isinstance(capability, tuple) and [*map(type, capability)] == [int, int]
        if is_nvidia and not is_pair:
            raise Violation("missing", "a GPU has no compute_capability (major, minor)", shown)


@law("tensorflow.tpu-connect", only("the signature"), hosts=hosts)
def tpu_connect(subject: Library, _: Literal["the signature"]) -> None:
    """`TPUClusterResolver.connect` needs no instance, and takes `tpu`, `zone` and `project`, each
    None by default.
    """
    subject.note("scope", "only the signature is checked: no TPU is contacted")
    # Neither the class nor the method may be called, because both contact a cloud metadata server.
    connect = subject.api("distribute.cluster_resolver.TPUClusterResolver.connect")
    with calling("reading the signature of connect", judged=False):
        parameters = list(inspect.signature(connect).parameters.values())
    # Further parameters are allowed if they are optional.
    demanded = [p for p in parameters[3:] if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    demanded += [p for p in parameters[3:] if p.default is p.empty and p.kind is p.KEYWORD_ONLY]
    got = [str(each.replace(annotation=each.empty)) for each in parameters[:3] + demanded]
    require_equal("the signature of connect", ["tpu=None", "zone=None", "project=None"], got)
