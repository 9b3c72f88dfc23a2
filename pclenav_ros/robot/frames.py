"""The robot's tf frames: their names, and the fixed transforms between them in meters."""

import numpy as np

from pclenav_ros.geometry.transforms import Array, make_transform, normalize_vectors
from pclenav_ros.robot.probe_geometry import ProbeMount, ProbeTip

BASE_FRAME = "smarpod_base"
PLATFORM_FRAME = "smarpod_platform"
TIP_FRAME = "probe_tip"
OPTICAL_FRAME = "pcle_optical"
ROBOT_FRAMES = (BASE_FRAME, PLATFORM_FRAME, TIP_FRAME, OPTICAL_FRAME)


def resolve_robot_frame(frame: str, namespace: str) -> str:
    """Return the tf name of `frame`: one of ROBOT_FRAMES is prefixed with `namespace`."""
    return (f"{namespace}/{frame}" if frame in ROBOT_FRAMES else frame).lstrip("/")


def compute_platform_from_tip(probe: ProbeTip) -> Array:
    """Return the pose of `probe_tip`. Its z is the probe's axis, and its x is nearest to the platform's x or else y."""
    reference = np.eye(3)[0 if abs(probe.forward[0]) < 0.9 else 1]
    y_axis = normalize_vectors(np.cross(probe.forward, reference))
    return _make_frame(np.cross(y_axis, probe.forward), y_axis, probe.tip_m)


def compute_platform_from_optical(mount: ProbeMount) -> Array:
    """Return the pose of `pcle_optical`: x right, y down. For a mirrored image, z points away from the tissue."""
    return _make_frame(mount.axes[0], mount.axes[1], mount.tip_m)


def _make_frame(x_axis: Array, y_axis: Array, origin: Array) -> Array:
    frame = make_transform(translation=origin)
    frame[:3, :3] = np.c_[x_axis, y_axis, np.cross(x_axis, y_axis)]
    return frame
