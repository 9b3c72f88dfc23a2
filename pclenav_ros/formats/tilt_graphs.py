"""The ONNX graph of each tilt architecture: shipped for those that `tilt train` offers, and cached for any other.

After a change to a network's definition, rewrite the shipped graphs: python -m pclenav_ros.formats.tilt_graphs
"""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from pclenav_ros import __version__
from pclenav_ros.errors import PclenavError
from pclenav_ros.files import write_atomically
from pclenav_ros.paths import get_cache_directory, get_share_directory
from pclenav_ros.tilt.models.config import PRESETS, ModelConfig

if TYPE_CHECKING:
    from pclenav_ros.tilt.models.base import TiltNetwork

SHIPPED_DESIGNS: dict[str, ModelConfig] = {
    **{name: preset.design for name, preset in PRESETS.items()},
    **{
        f"field_without_{component}": PRESETS["field"].design.model_copy(update={"without": component})
        for component in ("fourier", "attention", "blur")
    },
}


def get_shipped_graph_path(name: str) -> Path:
    return get_share_directory() / "models" / f"graph_{name}.onnx"


def load_graph(design: ModelConfig, load_network: Callable[[], "TiltNetwork"]) -> bytes:
    """Return the graph of `design`. `load_network` is called only if no graph is shipped or cached."""
    for name, shipped_design in SHIPPED_DESIGNS.items():
        if design == shipped_design:
            return get_shipped_graph_path(name).read_bytes()
    design_hash = hashlib.sha256(f"{__version__} {design.model_dump_json()}".encode()).hexdigest()
    path = get_cache_directory() / f"graph_{design_hash[:16]}.onnx"
    if path.is_file():
        return path.read_bytes()
    network = load_network()
    from pclenav_ros.tilt.models.export import export_graph

    graph = export_graph(network)
    with contextlib.suppress(PclenavError), write_atomically(path, replace=True) as temporary_path:
        temporary_path.write_bytes(graph)  # with a read-only cache, each start exports again
    return graph


def write_shipped_graphs() -> None:
    from pclenav_ros.tilt.models.export import export_graph
    from pclenav_ros.tilt.models.factory import build_network

    for name, design in SHIPPED_DESIGNS.items():
        get_shipped_graph_path(name).write_bytes(export_graph(build_network(design)))


if __name__ == "__main__":
    write_shipped_graphs()
