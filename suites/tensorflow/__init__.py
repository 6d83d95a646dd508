"""The `tensorflow` contract: checks the TensorFlow APIs that a training job relies on."""

from feedcheck.core import Contract
from feedcheck.suites.tensorflow import abi, data, devices, layers, operators, sampling, storage
from feedcheck.suites.tensorflow.subject import Library

contract = Contract(
    name="tensorflow",
    summary="The APIs of TensorFlow that a training job relies on keep their guarantees.",
    subject=Library,
    kinds=["missing", "accepted"],
    default_subject="tensorflow",
    laws=[
        data.optional,
        data.iterator,
        sampling.truncated_normal,
        storage.load_options,
        operators.operators,
        devices.device_details,
        devices.gpu_details,
        storage.run_id,
        abi.numpy_abi,
        layers.conv_lstm,
        devices.tpu_connect,
    ],
)
