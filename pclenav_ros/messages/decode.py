"""Convert ROS messages to arrays. Only attributes are read, so a message may come from rclpy or from a bag."""

import math
from typing import Any

import cv2
import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, from_quaternion, scale_translation
from pclenav_ros.geometry.units import M_PER_UM, MM_PER_M, NS_PER_S
from pclenav_ros.messages.image_encodings import decode_raw_image
from pclenav_ros.tilt.estimate import EstimateFunction, TiltEstimate

SI_FROM_PREDICTION = np.array([math.pi / 180, math.pi / 180, M_PER_UM])  # for (tilt_x_deg, tilt_y_deg, gap_um)


def stamp_to_nanoseconds(stamp: Any) -> int:
    return int(stamp.sec * NS_PER_S + stamp.nanosec)


def stamp_to_seconds(stamp: Any) -> float:
    return stamp_to_nanoseconds(stamp) / 1e9


def get_event_time_s(message: Any, arrival_time_s: float) -> float:
    """Return the message's stamp, which a stall of the receiver cannot delay, or `arrival_time_s` if it is zero."""
    return stamp_to_seconds(message.header.stamp) or arrival_time_s


def decode_error(message: Any) -> PclenavError | None:
    """Return the error in the `code` and `message` fields, or None. An unknown code becomes DEVICE_ERROR."""
    if not message.code:
        return None
    return PclenavError(ErrorCode(message.code if message.code in ErrorCode else "device_error"), message.message)


def decode_vector(vector: Any) -> Array:
    """Return a Point or a Vector3 as a (3,) array in the message's unit."""
    return np.array([vector.x, vector.y, vector.z])


def decode_points_mm(points: Any) -> Array:
    """Return a sequence of Points in meters as an (N, 3) array in millimeters."""
    return MM_PER_M * np.reshape([(point.x, point.y, point.z) for point in points], (-1, 3))


def decode_pose(pose: Any) -> Array:
    """Return a Pose as a (4, 4) matrix, which is all NaN unless the pose is finite and has a unit quaternion."""
    return _make_matrix(pose.position, pose.orientation)


def decode_transform(transform: Any) -> Array:
    """Return a Transform as a (4, 4) matrix, like `decode_pose`."""
    return _make_matrix(transform.translation, transform.rotation)


def decode_image_from_patient_mm(registration: Any) -> Array | None:
    """Return the last stage's (4, 4) transform of a Registration message, accepted or not; None if it has none."""
    if not registration.stages:
        return None
    return scale_translation(decode_transform(registration.stages[-1].image_from_patient), MM_PER_M)


def decode_pose_uncertainty_mm(registration: Any) -> tuple[Array, Array]:
    """Return the (3,) center and the (6, 6) covariance of a solved Registration message, in radians and millimeters."""
    scale = np.repeat([1.0, MM_PER_M], 3)
    covariance = np.reshape(registration.covariance, (6, 6)) * np.outer(scale, scale)
    return MM_PER_M * decode_vector(registration.centre), covariance


def decode_tilt_error(message: Any, fov_image: Array | None = None) -> TiltEstimate:
    if not message.valid:
        return TiltEstimate(fov_image=fov_image, error=PclenavError.from_text(message.reason, ErrorCode.INVALID_TILT))
    prediction = [message.tilt_x, message.tilt_y, message.gap] / SI_FROM_PREDICTION
    stddev = [message.tilt_x_stddev, message.tilt_y_stddev, message.gap_stddev] / SI_FROM_PREDICTION
    if not stddev[2] > 0:  # an estimator without a gap output may leave gap and gap_stddev at zero
        prediction[2] = np.nan
    return TiltEstimate(prediction, stddev, fov_image)


def decode_image_message(message: Any) -> Array:
    """Return the (H, W) or (H, W, C) pixels of an Image or a CompressedImage."""
    if hasattr(message, "encoding"):
        return decode_raw_image(message)
    pixels = cv2.imdecode(np.frombuffer(message.data, np.uint8), cv2.IMREAD_UNCHANGED) if len(message.data) else None
    if pixels is None:
        raise PclenavError(
            ErrorCode.BAD_FRAME, f"A compressed image of {len(message.data)} bytes is not a complete PNG or JPEG."
        )
    return pixels


def estimate_image_tilt(estimate_tilt: EstimateFunction, message: Any) -> TiltEstimate:
    """Apply `estimate_tilt` to an image message. A PclenavError becomes an invalid estimate."""
    try:
        return estimate_tilt(decode_image_message(message))
    except PclenavError as error:
        return TiltEstimate(error=error)


def _make_matrix(translation: Any, rotation: Any) -> Array:
    return from_quaternion(
        (rotation.x, rotation.y, rotation.z, rotation.w), (translation.x, translation.y, translation.z)
    )
