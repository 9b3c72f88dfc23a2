"""Publishes pivot_controller/state, and the image's frame on tf."""

import math
from typing import Any

import numpy as np
from geometry_msgs.msg import Vector3
from pclenav.msg import ControllerState

from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.errors import PclenavError
from pclenav_ros.geometry.transforms import Array, invert_transform
from pclenav_ros.geometry.units import M_PER_UM
from pclenav_ros.messages.encode import get_error_fields
from pclenav_ros.messages.topics import CONTROLLER_STATE_TOPIC
from pclenav_ros.robot.frames import (
    OPTICAL_FRAME,
    TIP_FRAME,
    compute_platform_from_optical,
    compute_platform_from_tip,
    resolve_robot_frame,
)
from pclenav_ros.robot.probe_geometry import ProbeMount, ProbeTip
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.ros.qos import LATCHED_QOS
from pclenav_ros.ros.robot_tf import StaticTransformPublisher


class ControllerStatePublisher:
    def __init__(self, node: PclenavNode) -> None:
        self._node = node
        self._publisher = node.create_publisher(ControllerState, CONTROLLER_STATE_TOPIC, LATCHED_QOS)
        self._static_publisher = StaticTransformPublisher(node)
        self._state_key: tuple[Any, ...] = ()
        self._message = ControllerState(state=ControllerState.STATE_DISARMED)
        self._set_image_geometry(math.nan, np.full((2, 3), math.nan))

    def set_state(self, state: str, error: PclenavError | None) -> None:
        if (key := (state, error and error.code)) != self._state_key:
            self._state_key = key
            self._publish_fields(state=state, **get_error_fields(error))

    def set_action(self, action: str) -> None:
        is_scan = action == ControllerState.ACTION_SCAN_AREA
        self._publish_fields(action=action, scan_count=self._message.scan_count + is_scan)

    def set_calibration(self, driver_probe: ProbeTip, mount: ProbeMount, response: RigResponse) -> None:
        """Publish the image's scale and orientation. `mount` has the tip as commissioning corrected it."""
        self._set_image_geometry(response.radius_um * M_PER_UM, mount.axes[:2])
        self._publish_fields()
        tip_from_platform = invert_transform(compute_platform_from_tip(driver_probe))
        frames = (resolve_robot_frame(frame, self._node.get_namespace()) for frame in (TIP_FRAME, OPTICAL_FRAME))
        self._static_publisher.publish_transform(tip_from_platform @ compute_platform_from_optical(mount), *frames)

    def _set_image_geometry(self, radius_m: float, axes: Array) -> None:
        self._message.field_radius = radius_m
        x_axis, y_axis = (Vector3(x=x, y=y, z=z) for x, y, z in axes.tolist())
        self._message.image_x_axis = x_axis
        self._message.image_y_axis = y_axis

    def _publish_fields(self, **fields: Any) -> None:
        for name, value in {"header": self._node.make_header(""), **fields}.items():
            setattr(self._message, name, value)
        self._publisher.publish(self._message)
