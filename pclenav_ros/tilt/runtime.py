"""Run a trained network on one image at a time in ONNX Runtime. Importing this module does not load torch."""

import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.threads import get_thread_count
from pclenav_ros.tilt.models.config import ModelConfig
from pclenav_ros.tilt.models.inputs import get_input_shape

type Runtime = Callable[[Array], Array]  # maps one image's input to its (2, 3) outputs

INPUT_NAME = "frame"
_PIXELS_PER_THREAD = 100_000  # below this, the overhead of another thread exceeds its gain
# In order of preference, with their options. TF32 would round the inputs of each product to 10 bits.
_PROVIDER_OPTIONS: dict[str, dict[str, Any]] = {
    "CUDAExecutionProvider": {"use_tf32": 0},
    "MIGraphXExecutionProvider": {},
    "CPUExecutionProvider": {},
}


class OnnxRuntime:
    """A `Runtime` from a graph of `export_graph` and the network's stored `weights`.

    Raises ValueError if the names or shapes of `weights` differ from those in `graph`.
    """

    def __init__(self, design: ModelConfig, graph: bytes, weights: Mapping[str, Array]) -> None:
        # Without this, ONNX Runtime sends telemetry. It must be set before the import.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

        options = onnxruntime.SessionOptions()
        useful_thread_count = math.prod(get_input_shape(design)) // _PIXELS_PER_THREAD
        options.intra_op_num_threads = max(1, min(get_thread_count(), useful_thread_count))
        options.log_severity_level = 4
        self._weights = {  # the session refers to this memory
            name: onnxruntime.OrtValue.ortvalue_from_numpy(array.astype(np.float32, order="C"))
            for name, array in weights.items()
            if array.dtype.kind == "f"
        }
        options.add_external_initializers(list(self._weights), list(self._weights.values()))
        providers = select_providers(onnxruntime.get_available_providers())
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers=providers)
        except (Fail, InvalidArgument, RuntimeException) as error:
            raise ValueError(str(error)) from None

    def __call__(self, inputs: Array) -> Array:
        return self._session.run(None, {INPUT_NAME: inputs[None]})[0][0]


def select_providers(available_providers: list[str]) -> list[tuple[str, dict[str, Any]]]:
    """Return the GPU providers among `available_providers` and then the CPU's, each with its options."""
    return [(name, options) for name, options in _PROVIDER_OPTIONS.items() if name in available_providers]
