"""The error of the skin surface that was extracted from a scan. Lengths are in millimeters."""

import math
from dataclasses import dataclass
from typing import Literal

from pydantic import PositiveFloat

from pclenav_ros.anatomy.volume import Modality, Volume
from pclenav_ros.config import Config

# Each in the order of SkinError's fields.
_SIGMAS_PER_VOXEL = (0.08, 0.08, 0.06)  # from partial volume, as fractions of the largest voxel size
_MR_VOXEL_FACTOR = 1.5  # the skin is one bright layer among several, so partial volume moves it further
_MR_SIGMAS_MM = (0.4, 0.3, 0.3)  # from the weak signal of skin, gradient nonlinearity, and the chemical shift of fat


class ScanProperties(Config):
    """The properties of a scan that determine its skin's accuracy. A case file stores these fields."""

    modality: Literal["CT", "MR", "unknown"]
    voxel_size_mm: tuple[PositiveFloat, PositiveFloat, PositiveFloat]  # along i, j and k, before any binning

    @classmethod
    def from_volume(cls, volume: Volume, modality: Modality | None) -> "ScanProperties":
        """Describe `volume` at its full resolution. `modality` is None if it was not determined."""
        name = modality.name if modality in (Modality.CT, Modality.MR) else "unknown"
        return cls.parse({"modality": name, "voxel_size_mm": volume.spacing[::-1].tolist()})


@dataclass(frozen=True)
class SkinError:
    """Standard deviations of the extracted skin's error, beyond that of a CT with 1 mm voxels."""

    offset_sigma_mm: float = 0.0  # of the whole surface along its normals, from the threshold
    shape_sigma_mm: float = 0.0  # of a smooth field along the normals
    shift_sigma_mm: float = 0.0  # of the skin against the deep anatomy, on each axis


def estimate_skin_error(scan: ScanProperties | None) -> SkinError:
    """Return the error of the skin of `scan`. A mesh of unknown origin, None, is taken to be from a fine CT."""
    if scan is None:
        return SkinError()
    coarseness_mm = math.sqrt(max(max(scan.voxel_size_mm) ** 2 - 1, 0))
    if scan.modality == "MR":
        coarseness_mm *= _MR_VOXEL_FACTOR
    modality_sigmas_mm = _MR_SIGMAS_MM if scan.modality == "MR" else (0, 0, 0)
    pairs = zip(_SIGMAS_PER_VOXEL, modality_sigmas_mm, strict=True)
    return SkinError(*(math.hypot(factor * coarseness_mm, sigma_mm) for factor, sigma_mm in pairs))
