"""Encode arrays and results as ROS messages. Numbers are cast to float, since rclpy silently corrupts other types."""

import array
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from pclenav_ros.errors import PclenavError
from pclenav_ros.geometry.transforms import Array, scale_translation, to_quaternion
from pclenav_ros.geometry.units import M_PER_MM, MM_PER_M, NS_PER_S
from pclenav_ros.messages.decode import SI_FROM_PREDICTION
from pclenav_ros.tilt.estimate import TiltEstimate

if TYPE_CHECKING:
    from pclenav_ros.navigation.navigator import NavigatedTip
    from pclenav_ros.navigation.status import NavigationStatus
    from pclenav_ros.registration.result import RegistrationResult

_TILT_FIELDS = ("tilt_x", "tilt_y", "gap", "tilt_x_stddev", "tilt_y_stddev", "gap_stddev")


def get_error_fields(error: PclenavError | None) -> dict[str, str]:
    """Return the `code` and `message` fields of a state, a response or a result."""
    return {"code": error.code.value, "message": error.message} if error else {"code": "", "message": ""}


class MessageFactory:
    """`make_message(type_name, **fields)` creates a message, of rclpy or of a bag.

    Lengths are meters, except in arguments whose name ends in `_mm`.
    """

    def __init__(self, make_message: Callable[..., Any]) -> None:
        self.make_message = make_message

    def make_header(self, frame_id: str, stamp_ns: int) -> Any:
        sec, nanosec = divmod(stamp_ns, NS_PER_S)
        stamp = self.make_message("builtin_interfaces/msg/Time", sec=sec, nanosec=nanosec)
        return self.make_message("std_msgs/msg/Header", stamp=stamp, frame_id=frame_id)

    def make_point(self, position: Iterable[float]) -> Any:
        return self._make_components("Point", position)

    def make_vector(self, vector: Iterable[float]) -> Any:
        return self._make_components("Vector3", vector)

    def make_points(self, positions_mm: Any) -> list[Any]:
        return [self.make_point(position) for position in np.reshape(positions_mm, (-1, 3)) / MM_PER_M]

    def make_pose(self, transform: Array, header: Any) -> Any:
        """Return a PoseStamped. A transform that is not finite gets the zero quaternion."""
        quaternion = to_quaternion(transform) if np.isfinite(transform).all() else np.zeros(4)
        pose = self.make_message(
            "geometry_msgs/msg/Pose",
            position=self.make_point(transform[:3, 3]),
            orientation=self._make_components("Quaternion", quaternion),
        )
        return self.make_message("geometry_msgs/msg/PoseStamped", header=header, pose=pose)

    def make_transform(self, transform: Array) -> Any:
        return self.make_message(
            "geometry_msgs/msg/Transform",
            translation=self._make_components("Vector3", transform[:3, 3]),
            rotation=self._make_components("Quaternion", to_quaternion(transform)),
        )

    def make_tf(self, parent_from_child_mm: Array, header: Any, child_frame: str) -> Any:
        """Return a TFMessage with one transform."""
        transform = self.make_message(
            "geometry_msgs/msg/TransformStamped",
            header=header,
            child_frame_id=child_frame,
            transform=self.make_transform(scale_translation(parent_from_child_mm, M_PER_MM)),
        )
        return self.make_message("tf2_msgs/msg/TFMessage", transforms=[transform])

    def make_image(self, image: Array, header: Any) -> Any:
        """Return a mono8 or mono16 Image for a gray image."""
        height, width = image.shape
        layout = {"height": height, "width": width, "step": width * image.itemsize}
        data = array.array("B", image.astype(image.dtype.newbyteorder("<"), copy=False).tobytes())
        return self.make_message(
            "sensor_msgs/msg/Image", header=header, encoding=f"mono{8 * image.itemsize}", data=data, **layout
        )

    def make_tilt_error(self, estimate: TiltEstimate, header: Any) -> Any:
        values = np.array([estimate.prediction, estimate.stddev]) * SI_FROM_PREDICTION
        fields = dict(zip(_TILT_FIELDS, values.ravel().tolist(), strict=True))
        reason = str(estimate.error or "")
        return self.make_message("pclenav/msg/TiltError", header=header, valid=estimate.valid, reason=reason, **fields)

    def make_navigated_tip(self, tip: "NavigatedTip", frame_id: str) -> Any:
        return self.make_message(
            "pclenav/msg/NavigatedTip",
            header=self.make_header(frame_id, tip.stamp_ns),
            position=self.make_point(tip.position_mm / MM_PER_M),
            error_bound=tip.bound_mm / MM_PER_M,
            target_distances=(tip.target_distances_mm / MM_PER_M).tolist(),
        )

    def make_registration(self, status: "NavigationStatus", stamp_ns: int, **fields: str) -> Any:
        """Return a Registration. `fields` are those that `status` lacks: `procedure` and `case_sha256`."""
        solution = status.solution
        landmark_names = list(status.landmarks_mm)
        return self.make_message(
            "pclenav/msg/Registration",
            header=self.make_header(status.patient_frame, stamp_ns),
            image_frame=status.image_frame,
            state=status.state.value,
            instruction=status.instruction,
            reason=str(status.error or ""),
            next_point=status.next_point,
            tracing=status.is_tracing,
            calibrating=status.is_calibrating,
            resumable=status.is_resumable,
            landmark_names=landmark_names,
            landmarks=self.make_points(list(status.landmarks_mm.values())),
            strokes=status.stroke_count,
            trace=self.make_points(solution.trace if solution else []),
            check_miss=status.verification_error_mm / MM_PER_M,
            **(self._make_result_fields(solution.registration, landmark_names) if solution else {}),
            **fields,
        )

    def _make_result_fields(self, result: "RegistrationResult", landmark_names: list[str]) -> dict[str, Any]:
        if result.uncertainty is None:
            return {}
        si_scales = np.repeat([1.0, M_PER_MM], 3)  # of the rotation and the translation
        stages = [
            self.make_message(
                "pclenav/msg/RegistrationStage",
                name=stage.name,
                image_from_patient=self.make_transform(scale_translation(stage.image_from_patient, M_PER_MM)),
                landmark_rms=stage.landmark_rms_mm / MM_PER_M,
                surface_mean=stage.surface_mean_mm / MM_PER_M,
            )
            for stage in result.stages
        ]
        return {
            "stages": stages,
            "landmark_residuals": [result.landmark_residual_mm[name] / MM_PER_M for name in landmark_names],
            "target_names": list(result.error_bound_mm),
            "error_bounds": [bound_mm / MM_PER_M for bound_mm in result.error_bound_mm.values()],
            "centre": self.make_point(result.uncertainty.center / MM_PER_M),
            "covariance": (result.uncertainty.covariance * np.outer(si_scales, si_scales)).ravel().tolist(),
            "guidance_region": result.guidance.region if result.guidance else "",
            "guidance_points": self.make_points(result.guidance.points if result.guidance else []),
        }

    def _make_components(self, type_name: str, values: Iterable[float]) -> Any:
        """Return a geometry_msgs message with the fields x, y, z and, for four values, w."""
        components = dict(zip("xyzw", map(float, values), strict=False))
        return self.make_message(f"geometry_msgs/msg/{type_name}", **components)
