"""Tilt model files: configuration, weights, calibration, provenance, and a test image with its expected tilt."""

import copy
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.extras import require_extra
from pclenav_ros.files import compute_file_sha256
from pclenav_ros.formats.archive import read_archive, write_archive
from pclenav_ros.formats.tilt_graphs import load_graph
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.field_detection import find_field
from pclenav_ros.microscopy.field_of_view import FieldOfView
from pclenav_ros.paths import get_shipped_tilt_model_path
from pclenav_ros.tilt.estimator import Estimator
from pclenav_ros.tilt.models.config import CropModelConfig, FieldModelConfig, ModelConfig
from pclenav_ros.tilt.output_calibration import OutputCalibration
from pclenav_ros.tilt.runtime import OnnxRuntime

if TYPE_CHECKING:
    from pclenav_ros.tilt.models.base import TiltNetwork

KIND = "pclenav tilt model"
VERSION = 2
TOLERANCE_DEG = 0.05


@dataclass(frozen=True)
class TiltModel:
    calibration: OutputCalibration
    provenance: dict[str, Any]
    estimator: Estimator
    sha256: str  # of the file
    load_network: Callable[[], "TiltNetwork"]

    @cached_property
    def network(self) -> "TiltNetwork":
        """The torch definition with the file's weights, which only training needs."""
        return self.load_network()


def write_tilt_model(
    path: Path,
    network: "TiltNetwork",
    calibration: OutputCalibration,
    provenance: dict[str, Any],
    check_frame: Array,
    replace: bool,
) -> None:
    """Write a model with the grayscale `check_frame` and its predicted tilt, which every load must reproduce."""
    from pclenav_ros.tilt.models.export import create_eager_runtime
    from pclenav_ros.weights import export_weights, import_weights

    arrays = export_weights(network)
    half_precision_network = copy.deepcopy(network).cpu()
    import_weights(half_precision_network, arrays)
    field = find_field(check_frame)
    estimator = Estimator(network.design, calibration, create_eager_runtime(half_precision_network))
    tilt_deg = estimator.predict_unchecked(check_frame, field).tilt_deg
    if not np.isfinite(tilt_deg).all():
        raise PclenavError(
            ErrorCode.NOT_FINITE, "Training ended with a network that gives no finite angle; try another --seed."
        )
    header = {
        "design": network.design.model_dump(),
        "calibration": calibration.model_dump(),
        "provenance": provenance,
        "check": {"field": asdict(field), "tilt_deg": tilt_deg.tolist()},
    }
    write_archive(path, KIND, VERSION, header, {**arrays, "check_frame": check_frame}, replace)


def read_tilt_model(path: Path | None = None) -> TiltModel:
    """Load a model (by default the shipped one) in ONNX Runtime, and verify its stored prediction there."""
    path = path or get_shipped_tilt_model_path()
    header, arrays = read_archive(path, KIND, VERSION)
    if "design" not in header:  # version 1
        header.update(design={**header["architecture"], **header["preprocessing"]}, calibration={})
    design = (CropModelConfig if "spectrum" in header["design"] else FieldModelConfig).parse(header["design"])
    calibration = OutputCalibration.parse(header["calibration"])
    check_frame = arrays.pop("check_frame")
    load_network = partial(_load_network, path, design, arrays)
    graph = load_graph(design, load_network)
    try:
        estimator = Estimator(design, calibration, OnnxRuntime(design, graph, arrays))
    except ValueError:
        raise _make_mismatch_error(path) from None
    estimate = estimator.predict_unchecked(check_frame, FieldOfView(**header["check"]["field"]))
    deviation_deg = np.abs(estimate.tilt_deg - header["check"]["tilt_deg"]).max()
    if not deviation_deg <= TOLERANCE_DEG:
        raise PclenavError(
            ErrorCode.MODEL_MISMATCH,
            f"{path} deviates from its stored prediction by {deviation_deg:.2f} degrees (limit {TOLERANCE_DEG}), "
            "so its weights and preprocessing do not match; use another model.",
        )
    return TiltModel(calibration, header["provenance"], estimator, compute_file_sha256(path), load_network)


def _load_network(path: Path, design: ModelConfig, weights: dict[str, Array]) -> "TiltNetwork":
    require_extra("train", f"Building the network of {path}")
    from pclenav_ros.tilt.models.factory import build_network
    from pclenav_ros.weights import import_weights

    network = build_network(design)
    try:
        import_weights(network, weights)
    except RuntimeError:
        raise _make_mismatch_error(path) from None
    return network


def _make_mismatch_error(path: Path) -> PclenavError:
    return PclenavError(
        ErrorCode.MODEL_MISMATCH, f"The weights in {path} do not match its model configuration; use another model."
    )
