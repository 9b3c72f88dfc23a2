"""Polylines: (N, D) arrays of consecutive points."""

import numpy as np

from pclenav_ros.geometry.transforms import Array


def compute_arc_lengths(polyline: Array) -> Array:
    """Return the (N,) path length from the first point to each point."""
    segments = polyline[1:] - polyline[:-1]
    arc_lengths = np.zeros(len(polyline))
    arc_lengths[1:] = np.sqrt(np.einsum("ij,ij->i", segments, segments)).cumsum()
    return arc_lengths


def compute_rms_radius(points: Array) -> float:
    """Return the RMS distance of `points` from their centroid."""
    offsets = points - points.sum(0) / len(points)
    return float(np.vdot(offsets, offsets) / len(points)) ** 0.5


def resample_polyline(polyline: Array, spacing: float) -> Array:
    """Return points at each multiple of `spacing` in arc length, by linear interpolation."""
    arc_lengths = compute_arc_lengths(polyline)
    sample_lengths = np.arange(0, arc_lengths[-1] + 1e-9, spacing)
    return np.column_stack([np.interp(sample_lengths, arc_lengths, coordinate) for coordinate in polyline.T])


def subsample_points(points: Array, count: int) -> Array:
    """Return `count` rows of `points` at evenly spaced indices, including the first and the last."""
    return points[np.linspace(0, len(points) - 1, count).round().astype(int)]
