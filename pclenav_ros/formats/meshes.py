"""Triangle meshes in PLY, STL, OBJ, VTK and VTP, in LPS millimeters."""

import re
from pathlib import Path

import numpy as np

from pclenav_ros.anatomy.surface import Mesh
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.extras import require_extra
from pclenav_ros.files import check_input, suppress_native_output, write_atomically
from pclenav_ros.formats.coordinate_systems import UNSPECIFIED_CONVENTION, CoordinateConvention
from pclenav_ros.formats.obj_truncation import check_obj_complete
from pclenav_ros.geometry.transforms import Array

MESH_SUFFIXES = (".ply", ".stl", ".obj", ".vtk", ".vtp")
MAX_MESH_MB = 1000


def read_mesh(path: Path, convention: CoordinateConvention = UNSPECIFIED_CONVENTION) -> Mesh:
    """Read a mesh. `convention` applies where the file has no SPACE tag."""
    check_input(path, MAX_MESH_MB)
    with path.open("rb") as file:
        header = file.read(2048)
    read_arrays = _read_with_vtk if path.suffix.lower() in (".vtk", ".vtp") else _read_with_trimesh
    if read_arrays is _read_with_vtk:
        require_extra("vtk", f"Reading {path}")
    try:  # Open3D is not used: its readers crash on a malformed file, or return a part of it
        with suppress_native_output():
            vertices, triangles, axes = read_arrays(path)
    except ImportError:
        raise
    except Exception:  # each parser raises its own exception types
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE, f"{path} is not a complete triangle mesh; export it again."
        ) from None
    if not np.isfinite(vertices).all():
        raise PclenavError(ErrorCode.NOT_FINITE, f"{path} has NaN or infinite vertices; export it again.")
    if not triangles.size or triangles.min() < 0 or triangles.max() >= len(vertices):
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE, f"{path} has no triangles, or a vertex index out of range; export it again."
        )
    if (declared_faces := re.search(rb"^element face (\d+)", header, re.MULTILINE)) and len(triangles) < int(
        declared_faces[1]
    ):
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE,
            f"{path} is truncated after {len(triangles)} of its {int(declared_faces[1])} faces; copy it again.",
        )
    if path.suffix.lower() == ".obj":
        check_obj_complete(path)
    if tag := re.search(rb"SPACE=(RAS|LPS)", header):  # written by 3D Slicer
        axes = tag[1].decode()
    return Mesh(convention.to_lps_mm(vertices, axes), triangles)


def _read_with_trimesh(path: Path) -> tuple[Array, Array, str | None]:
    import trimesh

    mesh = trimesh.load_mesh(path, file_type=path.suffix[1:].lower(), process=False, skip_materials=True)
    return np.array(mesh.vertices, float), np.array(mesh.faces, np.int32), None


def _read_with_vtk(path: Path) -> tuple[Array, Array, str | None]:
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkStringOutputWindow
    from vtkmodules.vtkFiltersCore import vtkTriangleFilter
    from vtkmodules.vtkIOLegacy import vtkPolyDataReader
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

    output_window = vtkStringOutputWindow()  # for a truncated file VTK only warns, and returns a partial mesh
    vtkOutputWindow.SetInstance(output_window)
    reader = vtkXMLPolyDataReader() if path.suffix.lower() == ".vtp" else vtkPolyDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    if output_window.GetOutput():
        raise ValueError
    triangle_filter = vtkTriangleFilter()
    triangle_filter.SetInputData(reader.GetOutput())
    triangle_filter.Update()
    data = triangle_filter.GetOutput()
    tag = reader.GetOutput().GetFieldData().GetAbstractArray("SPACE")
    triangles = vtk_to_numpy(data.GetPolys().GetConnectivityArray()).astype(np.int32).reshape(-1, 3)
    return vtk_to_numpy(data.GetPoints().GetData()).astype(float), triangles, tag.GetValue(0) if tag else None


def check_mesh_suffix(path: Path) -> None:
    if path.suffix.lower() != ".ply":
        raise PclenavError(ErrorCode.OUTPUT_UNWRITABLE, f"The output path {path} must end in .ply.")


def write_mesh(path: Path, mesh: Mesh, replace: bool) -> None:
    import trimesh

    check_mesh_suffix(path)
    data = trimesh.exchange.ply.export_ply(trimesh.Trimesh(mesh.vertices, mesh.triangles, process=False))
    with write_atomically(path, replace, private=True) as temporary_path:
        temporary_path.write_bytes(data.replace(b"\nelement", b"\ncomment SPACE=LPS\nelement", 1))
