"""Subscribes to the estimator, and pairs each TiltError with the pcle/field image of the same stamp."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress

from pclenav.msg import TiltError
from sensor_msgs.msg import Image
from std_msgs.msg import String

from pclenav_ros.errors import PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.messages.decode import decode_image_message, decode_tilt_error, stamp_to_seconds
from pclenav_ros.messages.topics import FIELD_TOPIC, MODEL_TOPIC, TILT_TOPIC
from pclenav_ros.microscopy.field_of_view import FOV_IMAGE_SIDE
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.ros.qos import LATCHED_QOS, make_sensor_qos
from pclenav_ros.tilt.estimate import TiltEstimate


class TiltSubscriber:
    """A tilt stays pending until its image or the next tilt arrives, unless pcle/field has no publisher."""

    def __init__(self, node: PclenavNode, on_estimate: Callable[[TiltEstimate, float], object]) -> None:
        self._node = node
        self._on_estimate = on_estimate
        self._pending_tilt: TiltError | None = None
        self._fov_images: deque[tuple[float, Array]] = deque(maxlen=4)
        self._model_sha256 = ""
        node.create_monitored_subscription(TiltError, TILT_TOPIC, self._on_tilt, make_sensor_qos(10))
        self._field_topic = node.create_monitored_subscription(
            Image, FIELD_TOPIC, self._on_field, make_sensor_qos(10), expected=False
        ).topic_name
        self._model_topic = node.create_subscription(String, MODEL_TOPIC, self._on_model, LATCHED_QOS).topic_name

    @property
    def model_sha256(self) -> str:
        """The hash of the estimator's model, or an empty string unless exactly one estimator is running."""
        return self._model_sha256 if self._node.count_publishers(self._model_topic) == 1 else ""

    def _on_model(self, message: String) -> None:
        self._model_sha256 = message.data

    def _on_tilt(self, tilt: TiltError) -> bool:
        self._dispatch_pending_tilt(wait_for_image=False)
        self._pending_tilt = tilt
        self._dispatch_pending_tilt(wait_for_image=self._node.count_publishers(self._field_topic) > 0)
        return bool(tilt.valid)

    def _on_field(self, image: Image) -> bool:
        with suppress(PclenavError):
            if (fov_image := decode_image_message(image)).shape == (FOV_IMAGE_SIDE, FOV_IMAGE_SIDE):
                self._fov_images.append((stamp_to_seconds(image.header.stamp), fov_image))
                self._dispatch_pending_tilt(wait_for_image=True)
                return True
        return False

    def _dispatch_pending_tilt(self, wait_for_image: bool) -> None:
        if (tilt := self._pending_tilt) is None:
            return
        stamp_s = stamp_to_seconds(tilt.header.stamp)
        fov_image = dict(self._fov_images).get(stamp_s)
        if fov_image is not None or not wait_for_image:
            self._pending_tilt = None
            self._on_estimate(decode_tilt_error(tilt, fov_image), stamp_s)
