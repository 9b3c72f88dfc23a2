"""Detect the circular boundary of the field of view among a viewer's other graphics. Lengths are in pixels."""

from functools import cache, lru_cache

import cv2
import numpy as np

from pclenav_ros.geometry.transforms import Array

type Circle = tuple[float, float, float]  # x, y, radius

_RANSAC_ITERATIONS = 64
_MAX_COMPONENTS = 4
_MIN_INLIER_FRACTION = 0.2  # of the circumference
_MAX_OUTSIDE_FRACTION = 0.15  # of the contour; allows for a logo that touches the circle
_SECTOR_COUNT = 64
_BOUNDARY_RADII = (0.975, 1.015)  # in field radii: the edge must lie between them


def find_circle(image: Array, threshold: float = 0.004) -> Circle | None:
    """Fit a circle to the boundary of the foreground, or return None if no foreground component is round.

    The foreground exceeds the darkest corner by `threshold`, a fraction of the intensity range.
    """
    height, width = image.shape
    contours = _find_foreground_contours(image, threshold)
    # Dark tissue may split the field into components, so their union is tried after each alone.
    candidates = [*contours[:_MAX_COMPONENTS], *([np.vstack(contours)] if len(contours) > 1 else [])]
    fits = [fit for contour in candidates if (fit := _fit_boundary(contour, width, height))]
    return max(fits)[1] if fits else None


def measure_edge_support(image: Array, circle: Circle) -> float:
    """Return the fraction of the circle's sectors that step down to the background, minus those that step up.

    It is near 1 on the field's boundary, and near 0 across tissue. Sectors that leave the image do not count.
    """
    rows, columns = _get_boundary_samples(image.shape, circle)
    if not rows.size:
        return 0.0
    inside, outside = image[rows, columns].mean(-1)
    background = outside.min()
    min_step = 0.5 + 0.02 * (max(inside.max(), outside.max()) - background)
    is_edge = inside - outside > np.maximum(min_step, 0.6 * (inside - background))
    return float(is_edge.mean() - np.mean(outside - inside > min_step))


def get_corner_patches(image: Array) -> Array:
    """Return the 6 x 6 pixels in each corner of `image`, shape (4, 36)."""
    return np.stack([image[:6, :6], image[:6, -6:], image[-6:, :6], image[-6:, -6:]]).reshape(4, -1)


@lru_cache(maxsize=4)
def _get_boundary_samples(shape: tuple[int, int], circle: Circle) -> tuple[Array, Array]:
    """Return row and column indices just inside and just outside the circle, each (2, sectors, samples)."""
    x, y, radius = circle
    angles = np.linspace(0, 2 * np.pi, _SECTOR_COUNT * 8, endpoint=False).reshape(_SECTOR_COUNT, 8)
    radii = radius * np.array(_BOUNDARY_RADII)[:, None, None]
    rows = np.rint(y + radii * np.sin(angles)).astype(np.intp)
    columns = np.rint(x + radii * np.cos(angles)).astype(np.intp)
    is_in_image = ((rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])).all((0, 2))
    return rows[:, is_in_image], columns[:, is_in_image]


def _find_foreground_contours(image: Array, threshold: float) -> list[Array]:
    """Return the outer contours of the foreground's connected components, largest first."""
    background = float(np.sort(get_corner_patches(image))[:, -4].min())
    mask: Array = (image > background + threshold * (float(image.max()) - background)).astype(np.uint8)
    mask = cv2.morphologyEx(cv2.medianBlur(mask, 3), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    contours = sorted(contours, key=cv2.contourArea, reverse=True)
    return [contour[:, 0] for contour in contours if cv2.contourArea(contour) >= 0.02 * cv2.contourArea(contours[0])]


def _fit_boundary(contour: Array, width: int, height: int) -> tuple[int, Circle] | None:
    """Return the inlier count and the circle fitted to the (N, 2) `contour`, or None if it is not round."""
    hull = cv2.convexHull(contour)[:, 0].astype(float)  # dark tissue indents the contour, but not its hull
    points = contour[((contour > 0) & (contour < [width - 1, height - 1])).all(1)].astype(float)  # off the border
    if len(hull) < 12 or len(points) < 50:
        return None
    inliers = _find_inliers(hull, points)
    if inliers is None:
        return None
    design_matrix = np.c_[2 * inliers, np.ones(len(inliers))]
    x, y, offset = np.linalg.lstsq(design_matrix, (inliers**2).sum(1), rcond=None)[0].tolist()
    radius = (offset + x * x + y * y) ** 0.5 + 0.5
    # A small circle is a cell or a letter, and one much larger than the contour fits the side of an ellipse.
    matches_extent = 2 * radius < 1.1 * np.ptp(hull, axis=0).max() or len(points) < len(contour)
    return (len(inliers), (x, y, radius)) if matches_extent and radius > 0.1 * min(width, height) else None


def _find_inliers(hull: Array, points: Array) -> Array | None:
    """Return the `points` on the best circle through three `hull` vertices (RANSAC), or None if too few are."""
    triples = hull[(_get_uniform_samples() * len(hull)).astype(int)]
    design_matrices = np.concatenate([2 * triples, np.ones((_RANSAC_ITERATIONS, 3, 1))], axis=2)
    is_well_conditioned = np.abs(np.linalg.det(design_matrices)) > 0.1 * np.ptp(hull, axis=0).max() ** 2
    if not is_well_conditioned.any():
        return None
    triples = triples[is_well_conditioned]
    centers = np.linalg.solve(design_matrices[is_well_conditioned], (triples**2).sum(2, keepdims=True))[:, :2, 0]
    radii = np.linalg.norm(triples[:, 0] - centers, axis=1)
    subset = points[:: max(1, len(points) // 150)]
    residuals = np.hypot(subset[:, 0] - centers[:, :1], subset[:, 1] - centers[:, 1:]) - radii[:, None]
    best_index = int(np.argmax((np.abs(residuals) < 1.2).sum(1) - (residuals > 2).sum(1)))
    inliers = points[np.abs(np.linalg.norm(points - centers[best_index], axis=1) - radii[best_index]) < 1.5]
    if len(inliers) < _MIN_INLIER_FRACTION * 2 * np.pi * radii[best_index]:
        return None
    return None if np.mean(residuals[best_index] > 2.5) > _MAX_OUTSIDE_FRACTION else inliers


@cache
def _get_uniform_samples() -> Array:
    """Return fixed random numbers, so that the detection is deterministic."""
    return np.random.default_rng(0).random((_RANSAC_ITERATIONS, 3))
