"""A synthetic head with a nose, brows, orbits and cheeks, as a CT in LPS millimeters, and random faces like it."""

import numpy as np
from numpy.random import Generator

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.intensity import CT_SKIN_HU
from pclenav_ros.anatomy.skin_extraction import extract_skin_at_threshold
from pclenav_ros.anatomy.surface import Mesh, SkinSurface
from pclenav_ros.anatomy.volume import Volume
from pclenav_ros.geometry.transforms import Array

_SEMI_AXES_MM = (76.0, 96.0, 112.0)  # of the superellipsoid
_LOWER_CORNER_MM = (-84.0, -130.0, -100.0)
_UPPER_CORNER_MM = (84, 104, 120)
# The face's relief as Gaussians. Each row: distance from the midline, z, width in x, width in z, and height.
_FEATURES = (
    (0, -1, 12, 7, -2.0),  # nasion
    (0, -20, 8, 17, 10.0),  # nasal bridge
    (0, -40, 10, 11, 21.0),  # nose tip
    (13, -44, 7, 7, 7.0),  # alae
    (28, 13, 24, 8, 4.5),  # brows
    (31, -6, 19, 13, -13.0),  # orbits
    (32, -7, 11, 7, 6.0),  # eyes
    (48, -32, 18, 14, 6.0),  # cheekbones
    (26, 44, 20, 18, 3.0),  # frontal eminences
    (0, -68, 22, 8, 7.0),  # lips
    (0, -92, 20, 12, 12.0),  # chin
)
_LANDMARKS_XZ = {"nasion": (0, 0), "nose_tip": (0, -39), "left_canthus": (45, -7), "right_canthus": (-45, -7)}


def make_phantom_volume(spacing_mm: float = 2.0) -> Volume:
    """Return the head in Hounsfield units. The volume ends below the chin, as a scan ends at the neck."""
    coordinates = map(np.arange, _LOWER_CORNER_MM, _UPPER_CORNER_MM, [spacing_mm] * 3)
    x, y, z = np.meshgrid(*coordinates, indexing="ij", sparse=True)
    relief = _compute_relief_mm(np.array(_FEATURES), x, z)
    relief = relief + 1.2 * np.sin(x / 23 + 1) * np.cos(z / 31)  # asymmetry, which every real face has
    warped_y = y + relief * np.clip(-y / 40, 0, 1)
    semi_x, semi_y, semi_z = _SEMI_AXES_MM
    radius = (np.abs(x / semi_x) ** 2.4 + np.abs(warped_y / semi_y) ** 2.4 + np.abs(z / semi_z) ** 2.4) ** (1 / 2.4)
    voxels = -500 + 500 * np.tanh((1 - radius) * semi_y / (2 * spacing_mm))
    voxels += 1100 * np.exp(-(((radius - 0.86) / 0.03) ** 4))  # the skull, for the slice views
    lps_from_ijk = np.diag([spacing_mm, spacing_mm, spacing_mm, 1.0])
    lps_from_ijk[:3, 3] = _LOWER_CORNER_MM
    return Volume(voxels.T.astype(np.float32), lps_from_ijk)


def make_phantom_face() -> FaceModel:
    skin = SkinSurface(extract_skin_at_threshold(make_phantom_volume(), CT_SKIN_HU))
    return _place_landmarks(skin, np.array(list(_LANDMARKS_XZ.values())))


def make_random_face(rng: Generator) -> FaceModel:
    """Return the front of a head whose size, proportions, features, asymmetry and roughness are random."""
    x, z = np.meshgrid(*map(np.arange, (-68.0, -75.0), (68, 75), (1.25, 1.25)), indexing="ij")
    features = np.array(_FEATURES)
    features[:, :2] += rng.normal(0, 2, (len(features), 2)) * (features[:, :2] != 0)
    features[:, 2:] *= rng.lognormal(0, (0.15, 0.15, 0.3), (len(features), 3))
    relief = _compute_relief_mm(features, x, z)
    for wavelength_mm in (120, 60, 30, 15):
        angle, phase = rng.uniform(0, 2 * np.pi, 2)
        waves = 2 * np.pi * (np.cos(angle) * x + np.sin(angle) * z) / wavelength_mm
        relief += rng.normal(0, wavelength_mm / 100) * np.cos(waves + phase)
    semi_x, semi_y, semi_z = _SEMI_AXES_MM * rng.uniform(0.92, 1.1, 3)
    exponent = rng.uniform(2.0, 2.8)
    depth_powers = 1 - np.abs(x / semi_x) ** exponent - np.abs(z / semi_z) ** exponent
    y = -semi_y * depth_powers.clip(0.01) ** (1 / exponent) - relief + rng.normal(0, rng.uniform(0, 0.1), x.shape)

    scale = rng.uniform(0.85, 1.15)
    row_length = x.shape[1]
    corner_indices = np.arange(x.size).reshape(x.shape)[:-1, :-1].reshape(-1, 1)
    triangles = np.vstack(
        [corner_indices + offsets for offsets in np.array([[0, row_length, 1], [1, row_length, row_length + 1]])]
    )
    skin = SkinSurface(Mesh(scale * np.stack([x, y, z], -1).reshape(-1, 3), triangles))
    return _place_landmarks(skin, scale * (list(_LANDMARKS_XZ.values()) + rng.normal(0, 2, (len(_LANDMARKS_XZ), 2))))


def _compute_relief_mm(features: Array, x: Array, z: Array) -> Array:
    gaussians = [
        height * np.exp(-(((np.abs(x) - center_x) / width_x) ** 2) - ((z - center_z) / width_z) ** 2)
        for center_x, center_z, width_x, width_z, height in features
    ]
    return np.sum(gaussians, axis=0)


def _place_landmarks(skin: SkinSurface, positions_xz: Array) -> FaceModel:
    ray_origins = np.insert(positions_xz.astype(float), 1, -200.0, axis=1)
    positions, _ = skin.find_ray_intersections(ray_origins, np.array([0.0, 1.0, 0.0]))
    return FaceModel(skin, dict(zip(_LANDMARKS_XZ, positions, strict=True)))
