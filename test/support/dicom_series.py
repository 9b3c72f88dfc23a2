"""A synthetic CT series of a sphere."""

import numpy as np
import pydicom
import pydicom.fileset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid
from scipy.spatial.transform import Rotation

from pclenav_ros.anatomy.skin_extraction import extract_skin

CENTER_MM = np.array([5.0, -10.0, 20.0])
RADIUS_MM = 40.0
UNIFORM_OFFSETS_MM = np.arange(-60, 61, 2.0)
TILTED_DIRECTIONS = Rotation.from_euler("x", 15, degrees=True).as_matrix()[:, :2].T


def generate_sphere_slices(
    offsets_mm=UNIFORM_OFFSETS_MM,
    directions=TILTED_DIRECTIONS,
    table_direction=(0, 0, 1),
    number=3,
    origin_drift_mm=0.0,
):
    """Yield the CT slices of a sphere, with non-square pixels. The table moves in the direction `table_direction`."""
    uid = generate_uid()
    spacing = np.array([1.5, 2.0])  # from column to column, and from row to row
    rows, columns = np.indices((64, 80))
    for offset_mm in offsets_mm:
        origin = (
            CENTER_MM
            + offset_mm * np.array(table_direction)
            - (60 + origin_drift_mm * np.sin(offset_mm)) * directions.sum(0)
        )
        positions = origin + np.stack([columns, rows], -1) * spacing @ directions
        values = -500 + 500 * np.tanh((RADIUS_MM - np.linalg.norm(positions - CENTER_MM, axis=-1)) / 4)
        dataset = pydicom.Dataset()
        dataset.file_meta = pydicom.dataset.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.SOPClassUID = CTImageStorage
        dataset.set_pixel_data((values + 1024).astype(np.uint16), "MONOCHROME2", 12)
        dataset.update(
            {"PatientName": "Doe^Jane", "PatientID": "Doe123", "SeriesDescription": "Head of Doe", "Modality": "CT"}
        )
        dataset.update({"SeriesInstanceUID": uid, "SeriesNumber": number, "RescaleSlope": 1, "RescaleIntercept": -1024})
        dataset.ImagePositionPatient = origin.round(4).tolist()
        dataset.PixelSpacing = spacing[::-1].tolist()
        dataset.ImageOrientationPatient = directions.ravel().round(6).tolist()
        dataset.GantryDetectorTilt = 0
        yield dataset


def save_slices(directory, slices, rng):
    (directory / "Doe").mkdir(parents=True, exist_ok=True)
    for dataset in slices:
        dataset.save_as(directory / "Doe" / f"Doe{rng.integers(10**9)}", enforce_file_format=True)
    return directory


def assert_skin_is_sphere(volume):
    mesh = extract_skin(volume).mesh
    assert np.abs(np.linalg.norm(mesh.vertices - CENTER_MM, axis=1) - RADIUS_MM).max() < 0.3
    assert len(mesh.vertices) > 3000
