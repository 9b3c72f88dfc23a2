"""Microscope models from a user's Python file, as `--microscope FILE.py` names it."""

import runpy
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.sim.probe.optics import TYPICAL_OPTICS

_FACTORY_NAME = "create_microscope"
_FACTORY_SIGNATURE = f"{_FACTORY_NAME}(probe_seed, site_seed, texture)"


class ExternalMicroscope:
    """One probe on one site of the model in `path`. `texture` is a gray image of any numeric type."""

    def __init__(self, path: Path, probe_seed: int, site_seed: int, texture: Array) -> None:
        self._path = path
        texture_uint8 = np.rint(texture * (255 / max(float(texture.max()), 1e-6))).astype(np.uint8)
        self._model = self._call_model(_FACTORY_SIGNATURE, load_factory(path), probe_seed, site_seed, texture_uint8)
        if not callable(getattr(self._model, "render", None)):
            raise PclenavError(
                ErrorCode.BAD_PARAMETER, f"{_FACTORY_SIGNATURE} in {path} returns no object with a render method."
            )
        self.depth_of_focus_um = float(getattr(self._model, "depth_of_focus_um", TYPICAL_OPTICS.half_signal_um))

    def render_image(self, slope: Array, gap_um: float, shift_um: tuple[float, float]) -> Array:
        """Return one video frame. `slope` is the gap's growth per unit length toward the image's right and bottom."""
        arguments = np.degrees(np.arctan(slope)), gap_um, np.array(shift_um)
        return np.asarray(self._call_model("render(tilt_deg, gap_um, shift_um)", self._model.render, *arguments))

    def _call_model(self, description: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            raise PclenavError(ErrorCode.BAD_PARAMETER, f"{description} in {self._path} raised {error!r}.") from error


@cache
def load_factory(path: Path) -> Callable[[int, int, Array], Any]:
    """Execute the Python file `path` and return its create_microscope function."""
    if not path.is_file():
        raise PclenavError(ErrorCode.FILE_MISSING, f"The microscope file {path} does not exist.")
    try:
        factory = runpy.run_path(str(path)).get(_FACTORY_NAME)
    except Exception as error:
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE, f"Executing the microscope file {path} raised {error!r}."
        ) from error
    if not callable(factory):
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE, f"The microscope file {path} does not define {_FACTORY_SIGNATURE}."
        )
    return factory
