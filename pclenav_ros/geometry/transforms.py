"""Rigid transforms: 4x4 arrays named `a_from_b`, with quaternions in x, y, z, w order."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:  # SciPy takes longer to import than `tilt estimate` takes to run
    from scipy.spatial.transform import Rotation

type Array = NDArray[Any]
UNKNOWN_POSE = np.full((4, 4), np.nan)
UNKNOWN_POSE.flags.writeable = False
RAS_FROM_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # its own inverse


def make_transform(rotation: "Rotation | None" = None, translation: ArrayLike = (0.0, 0.0, 0.0)) -> Array:
    transform = np.eye(4)
    if rotation is not None:
        transform[:3, :3] = rotation.as_matrix()
    transform[:3, 3] = translation
    return transform


def extract_rotation(transform: Array) -> "Rotation":
    from scipy.spatial.transform import Rotation

    return Rotation.from_matrix(transform[:3, :3])


def make_rotation_matrix(rotation_vector: ArrayLike) -> Array:
    """Return the (3, 3) rotation by Rodrigues' formula. A control cycle cannot afford SciPy's overhead."""
    x, y, z = np.asarray(rotation_vector, float).tolist()
    angle = math.hypot(x, y, z)
    scale = math.sin(angle / 2) / angle if angle else 0.0
    return from_quaternion((x * scale, y * scale, z * scale, math.cos(angle / 2)), (0.0, 0.0, 0.0))[:3, :3]


def compute_rotation_vector(matrix: Array) -> Array:
    """Return the inverse of `make_rotation_matrix`, for angles well below 180 degrees."""
    axis = np.array([matrix[2, 1] - matrix[1, 2], matrix[0, 2] - matrix[2, 0], matrix[1, 0] - matrix[0, 1]]) / 2
    sine = math.hypot(*axis)
    return axis * (math.atan2(sine, (matrix.trace() - 1) / 2) / sine) if sine else axis


def transform_points(transform: Array, points: Array) -> Array:
    """Apply `transform` to one point (3,) or to (..., 3) points."""
    return points @ transform[:3, :3].T + transform[:3, 3]


def transform_points_batch(transforms: Array, points: Array) -> Array:
    """Apply (K, 4, 4) `transforms` to one point set (N, 3), or each to its own set (K, N, 3). Return (K, N, 3)."""
    return points @ transforms[:, :3, :3].swapaxes(1, 2) + transforms[:, None, :3, 3]


def invert_transform(transform: Array) -> Array:
    inverse = np.eye(4)
    inverse[:3, :3] = transform[:3, :3].T
    inverse[:3, 3] = -transform[:3, :3].T @ transform[:3, 3]
    return inverse


def scale_translation(transform: Array, factor: float) -> Array:
    """Return `transform` in another unit of length. `factor` is a conversion factor such as M_PER_MM."""
    scaled = transform.copy()
    scaled[:3, 3] *= factor
    return scaled


def compute_rotation_angle(first: Array, second: Array) -> float:
    """Return the angle in radians between the orientations of two poses. It is accurate for small angles too."""
    half_angle_sine = np.linalg.norm(first[:3, :3] - second[:3, :3]) / np.sqrt(8)
    return float(2 * np.arcsin(min(half_angle_sine, 1.0)))


def normalize_vectors(vectors: Array) -> Array:
    """Return `vectors` with unit length along the last axis. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def fit_rigid_transform(source: Array, target: Array) -> Array:
    """Return the least-squares `target_from_source` of corresponding points (Arun 1987), never a reflection.

    Either argument may be one point set (N, 3) or a batch (..., N, 3).
    """
    source_centroid = source.mean(-2, keepdims=True)
    target_centroid = target.mean(-2, keepdims=True)
    u, _, vt = np.linalg.svd((target - target_centroid).swapaxes(-1, -2) @ (source - source_centroid))
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[..., None]
    rotation = u @ vt
    transform = np.zeros((*rotation.shape[:-2], 4, 4))
    transform[..., :3, :3] = rotation
    transform[..., :3, 3] = (target_centroid - source_centroid @ rotation.swapaxes(-1, -2))[..., 0, :]
    transform[..., 3, 3] = 1
    return transform


def from_quaternion(quaternion: Sequence[float], translation: Sequence[float]) -> Array:
    """Return the transform, or UNKNOWN_POSE unless both arguments are finite and `quaternion` has unit length.

    This is several times faster than `make_transform` with a SciPy rotation.
    """
    length = math.hypot(*quaternion)
    if not (abs(length - 1) < 0.01 and math.isfinite(sum(translation))):
        return UNKNOWN_POSE
    x, y, z, w = (component / length for component in quaternion)
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), translation[0]],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), translation[1]],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), translation[2]],
            [0.0, 0.0, 0.0, 1.0],
        ]
    )


def to_quaternion(transform: Array) -> tuple[float, ...]:
    """Return the rotation's unit quaternion by Shepperd's method, in a small fraction of SciPy's time."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = transform[:3, :3].tolist()
    candidates = (  # each is the quaternion times 4 times one of its components; the largest is the most accurate
        (1 + xx - yy - zz, xy + yx, xz + zx, zy - yz),
        (xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx),
        (xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy),
        (zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz),
    )
    scaled = candidates[max(range(4), key=lambda index: candidates[index][index])]
    length = math.hypot(*scaled)
    return tuple(component / length for component in scaled)


def make_transform_along(direction: Iterable[float], translation: Iterable[float]) -> Array:
    """Return the transform with the smallest rotation that takes z to the unit `direction`; none if that is NaN."""
    x, y, z = direction
    length = math.hypot(x, y, 1 + z)
    if math.isnan(length):
        return make_transform(translation=tuple(translation))
    quaternion = (-y / length, x / length, 0.0, (1 + z) / length) if length > 1e-6 else (1.0, 0.0, 0.0, 0.0)
    return from_quaternion(quaternion, tuple(translation))


def is_rigid(matrices: Array) -> Array:
    """Return whether each (..., 4, 4) matrix is a proper rigid transform, within the rounding of a text file."""
    rotations = np.nan_to_num(matrices[..., :3, :3], posinf=0, neginf=0).clip(-2, 2)
    is_orthonormal = np.abs(rotations.swapaxes(-1, -2) @ rotations - np.eye(3)).max((-1, -2)) < 0.02
    return is_orthonormal & (np.linalg.det(rotations) > 0) & (matrices[..., 3, :] == [0, 0, 0, 1]).all(-1)
