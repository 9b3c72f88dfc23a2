"""Estimates the tilt in each image on pcle/image_raw, and publishes pcle/tilt and pcle/field."""

from pathlib import Path

from pclenav.msg import TiltError
from pydantic import Field
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import String

from pclenav_ros.formats.tilt_model import read_tilt_model
from pclenav_ros.messages.decode import estimate_image_tilt, stamp_to_seconds
from pclenav_ros.messages.topics import FIELD_TOPIC, IMAGE_TOPIC, MODEL_TOPIC, TILT_TOPIC
from pclenav_ros.ros.convert import message_factory
from pclenav_ros.ros.image_subscriber import ImageSubscriber, ImageSubscriberConfig
from pclenav_ros.ros.node import JournalPublisher, PclenavNode
from pclenav_ros.ros.qos import LATCHED_QOS


class TiltEstimatorParameters(ImageSubscriberConfig):
    model: Path | None = Field(
        None, description="A tilt model file. Unset: the shipped one, which is trained on simulation only."
    )


class TiltEstimator(PclenavNode):
    def __init__(self) -> None:
        super().__init__("tilt_estimator")
        parameters = self.load_parameters(TiltEstimatorParameters)
        model = read_tilt_model(parameters.model)
        self._estimator = model.estimator
        self._journal = JournalPublisher(self)
        self._field_publisher = self.create_publisher(Image, FIELD_TOPIC, 10)
        self._tilt_publisher = self.create_publisher(TiltError, TILT_TOPIC, 10)
        self.create_publisher(String, MODEL_TOPIC, LATCHED_QOS).publish(String(data=model.sha256))
        ImageSubscriber(self, self._on_image, reliability=parameters.reliability)
        image_topic = self.resolve_topic_name(IMAGE_TOPIC)
        topics = {f"{IMAGE_TOPIC}{suffix}": f"{image_topic}{suffix}" for suffix in ("", "/compressed")}
        self.publish_settings(parameters, topics, model=model.sha256)
        self.set_diagnostic_status("waiting")

    def _on_image(self, image: Image | CompressedImage) -> bool:
        estimate = estimate_image_tilt(self._estimator.estimate_tilt, image)
        self._tilt_publisher.publish(message_factory.make_tilt_error(estimate, image.header))
        if estimate.fov_image is not None:
            self._field_publisher.publish(message_factory.make_image(estimate.fov_image, image.header))
        if geometry := self._estimator.geometry:  # it depends on earlier images, which a bag may lack
            self._journal.record_entry(["geometry", stamp_to_seconds(image.header.stamp), geometry.to_list()])
            self._journal.flush()
        self.set_diagnostic_status("estimating" if estimate.valid else "invalid", estimate.error)
        return True
