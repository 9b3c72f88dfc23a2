"""Robot-assisted endomicroscopy and surgical navigation. Research software.

The names in `__all__` are the Python interface; see docs/python.md. Each loads its libraries at its first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pclenav_ros.api.bags import read_bag
    from pclenav_ros.api.images import build_mosaic, estimate_tilt, estimate_tilts, write_mosaic
    from pclenav_ros.api.patients import prepare_case, read_case, register
    from pclenav_ros.api.simulation import simulate_alignment
    from pclenav_ros.errors import PclenavError

__version__ = "0.1.0"
__all__ = [
    "PclenavError",
    "build_mosaic",
    "estimate_tilt",
    "estimate_tilts",
    "prepare_case",
    "read_bag",
    "read_case",
    "register",
    "simulate_alignment",
    "write_mosaic",
]

_NAMES_BY_MODULE = {
    "api.bags": ["read_bag"],
    "api.images": ["build_mosaic", "estimate_tilt", "estimate_tilts", "write_mosaic"],
    "api.patients": ["prepare_case", "read_case", "register"],
    "api.simulation": ["simulate_alignment"],
    "errors": ["PclenavError"],
}


def __getattr__(name: str) -> Any:
    for module_name, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module_name}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
