import numpy as np
import pytest
import torch

from pclenav_ros.formats.tilt_graphs import SHIPPED_DESIGNS, get_shipped_graph_path, load_graph
from pclenav_ros.tilt.models.config import FieldModelConfig
from pclenav_ros.tilt.models.export import create_eager_runtime
from pclenav_ros.tilt.models.factory import build_network
from pclenav_ros.tilt.runtime import OnnxRuntime, select_providers
from pclenav_ros.weights import export_weights, import_weights


def assert_graph_matches_definition(design, graph, rng):
    """Every weight is perturbed, so a value that was folded into `graph` causes a difference."""
    torch.manual_seed(0)
    network = build_network(design)
    for value in network.state_dict().values():
        if value.is_floating_point():
            value += 0.02 * torch.randn_like(value)
    weights = export_weights(network)
    import_weights(network, weights)
    run_eager = create_eager_runtime(network)
    run_onnx = OnnxRuntime(design, graph, weights)
    for inputs in (rng.integers(0, 256, network.input_shape, np.uint8), np.zeros(network.input_shape, np.uint8)):
        assert np.isfinite(run_onnx(inputs)[:, :2]).all()
        np.testing.assert_allclose(run_onnx(inputs), run_eager(inputs), rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize("name", SHIPPED_DESIGNS)
def test_shipped_graph_matches_torch_definition(name, rng):
    assert_graph_matches_definition(SHIPPED_DESIGNS[name], get_shipped_graph_path(name).read_bytes(), rng)


@pytest.mark.slow
def test_load_graph_other_design_exports_once(rng):
    design = FieldModelConfig(channels=32, depth=1)
    graph = load_graph(design, lambda: build_network(design))
    assert_graph_matches_definition(design, graph, rng)
    assert b".py" not in graph
    assert load_graph(design, lambda: pytest.fail("The graph was exported again.")) == graph


def test_select_providers_prefers_gpu_and_omits_remote_provider():
    available_providers = ["AzureExecutionProvider", "CPUExecutionProvider", "CUDAExecutionProvider"]
    assert [name for name, _ in select_providers(available_providers)] == available_providers[:0:-1]
