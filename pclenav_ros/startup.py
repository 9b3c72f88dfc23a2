"""Shorten the start of pclenav's own processes. A program that imports pclenav_ros as a library is not affected."""

import gc
import importlib.util
import sys
from types import ModuleType

_GC_THRESHOLD = 50_000  # allocations between collections; importing the libraries creates about a million objects
_PLOTLY_MODULE = "open3d.visualization.draw_plotly"


def reduce_import_time() -> None:
    """Skip the parts of SciPy's and Open3D's imports that pclenav never uses. This imports NumPy."""
    gc.set_threshold(_GC_THRESHOLD, *gc.get_threshold()[1:])
    import numpy

    # SciPy reads every attribute of NumPy, which would load its test tools, pytest and its Fortran compiler interface.
    for name in ("f2py", "testing"):
        if name not in vars(numpy) and (spec := importlib.util.find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, name, module)

    sys.modules.setdefault(_PLOTLY_MODULE, _OmittedModule(_PLOTLY_MODULE))  # it would load the Dash web framework


class _OmittedModule(ModuleType):
    """A module whose public names can be imported, and are all None."""

    def __getattr__(self, name: str) -> None:
        if name.startswith("_"):
            raise AttributeError(name)
