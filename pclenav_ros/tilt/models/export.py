"""Export a network's torch definition as an ONNX graph without weights, which serves every model of its design."""

import logging

import onnx_ir
import torch
from torch import Tensor, nn

from pclenav_ros.tilt.models.base import TiltNetwork
from pclenav_ros.tilt.runtime import INPUT_NAME, Runtime
from pclenav_ros.weights import WEIGHT_PREFIX


class _WeightsAsInputs(nn.Module):
    """Takes the weights as arguments, so that the exporter cannot fold their values into the graph."""

    def __init__(self, network: TiltNetwork, names: list[str]) -> None:
        super().__init__()
        self.network = network
        self._names = names

    def forward(self, inputs: Tensor, weights: list[Tensor]) -> Tensor:
        return torch.func.functional_call(self.network, dict(zip(self._names, weights, strict=True)), inputs)


def export_graph(network: TiltNetwork) -> bytes:
    """Return a graph in which each floating-point weight is an external initializer, named as in a model file."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns that torchvision is not installed
    weights = {name: value.clone() for name, value in network.state_dict().items() if value.is_floating_point()}
    program = torch.onnx.export(
        _WeightsAsInputs(network, list(weights)).eval(),
        (torch.zeros((1, *network.input_shape), dtype=torch.uint8), list(weights.values())),
        input_names=[INPUT_NAME, *(WEIGHT_PREFIX + name for name in weights)],
        verbose=False,
    )
    assert program is not None
    graph = program.model.graph
    for value in list(graph.inputs)[1:]:
        graph.inputs.remove(value)
        shape = onnx_ir.Shape(weights[value.name.removeprefix(WEIGHT_PREFIX)].shape)
        value.const_value = onnx_ir.ExternalTensor(
            "supplied-at-load", None, None, onnx_ir.DataType.FLOAT, shape=shape, name=value.name
        )
        graph.register_initializer(value)
    # The metadata hold stack traces with this computer's paths. The runtime infers the shapes again.
    graph.metadata_props.clear()
    for value in [*graph.inputs, *graph.initializers.values(), *graph.outputs]:
        value.metadata_props.clear()
    for node in graph:
        node.metadata_props.clear()
    model = onnx_ir.to_proto(program.model)
    del model.graph.value_info[:]
    return model.SerializeToString()


def create_eager_runtime(network: TiltNetwork) -> Runtime:
    """Return a runtime that evaluates the torch definition itself."""
    device = next(network.eval().parameters()).device

    @torch.inference_mode()
    def run_network(inputs: Tensor) -> Tensor:
        return network(inputs[None].to(device))[0].cpu()

    return lambda inputs: run_network(torch.from_numpy(inputs)).numpy()
