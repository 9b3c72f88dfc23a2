"""ITK's .tfm. A file holds the resampling transform in LPS: the inverse of the one that Slicer applies to a node."""

import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import read_text, suppress_native_output, write_atomically
from pclenav_ros.geometry.transforms import Array, invert_transform


def read_tfm(path: Path) -> Array:
    """Return the stored transform as a 4x4 matrix, without inverting it."""
    # SimpleITK no longer supports Rigid3DTransform, which has the same 12 parameters as AffineTransform.
    text = read_text(path, limit_mb=1).replace(": Rigid3DTransform_", ": AffineTransform_")
    try:
        with tempfile.TemporaryDirectory() as directory, suppress_native_output():
            temporary_path = Path(directory, "copy.tfm")
            temporary_path.write_text("\n".join(text.splitlines()) + "\n", encoding="utf-8")
            transform = sitk.ReadTransform(str(temporary_path))
        if transform.GetDimension() != 3 or not transform.IsLinear():
            raise RuntimeError
    except RuntimeError:
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE, f"{path} is not a linear ITK transform in three dimensions."
        ) from None
    origin, *axes = (np.array(transform.TransformPoint(point)) for point in np.r_[np.zeros((1, 3)), np.eye(3)].tolist())
    return np.vstack([np.column_stack([*(axis - origin for axis in axes), origin]), [0, 0, 0, 1]])


def write_tfm(path: Path, image_from_patient: Array, replace: bool) -> None:
    """Write a transform with which Slicer maps data in the patient frame, loaded as LPS, to the image frame."""
    if path.suffix != ".tfm":
        raise PclenavError(ErrorCode.OUTPUT_UNWRITABLE, f"The output path {path} must end in .tfm.")
    patient_from_image = invert_transform(image_from_patient)
    with write_atomically(path, replace, private=True) as temporary_path:
        sitk.WriteTransform(
            sitk.AffineTransform(patient_from_image[:3, :3].ravel().tolist(), patient_from_image[:3, 3].tolist()),
            str(temporary_path),
        )
