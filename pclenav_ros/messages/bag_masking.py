"""Reduce serialized image messages to the field of view before they are written to a bag."""

from collections import defaultdict, deque
from typing import Any

import cv2
import numpy as np

from pclenav_ros.errors import PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.messages.decode import decode_image_message, stamp_to_nanoseconds
from pclenav_ros.messages.encode import MessageFactory
from pclenav_ros.messages.topics import IMAGE_TYPES
from pclenav_ros.messages.typestore import MessageTypeStore
from pclenav_ros.microscopy.field_of_view import to_gray
from pclenav_ros.microscopy.masking import FieldMasker

_STAMP_COUNT = 512


class BagMasker:
    """Images become gray, and compressed ones PNG, so that a replay reads the pixels that the estimator read.

    `field_topic` carries the estimator's crops, whose position may be unverified.
    """

    def __init__(self, types: MessageTypeStore, field_topic: str = "") -> None:
        self._types = types
        self._field_topic = field_topic
        self._maskers: defaultdict[str, FieldMasker] = defaultdict(FieldMasker)  # by topic
        self._tissue_stamps_ns: deque[int] = deque(maxlen=_STAMP_COUNT)

    def mask_message(self, topic: str, message_type: str, data: bytes) -> bytes:
        """Return the CDR `data` without the pixels outside the field of view. Other message types pass unchanged."""
        if message_type not in IMAGE_TYPES:
            return data
        message = self._types.deserialize_message(message_type, data)
        if topic == self._field_topic:
            if stamp_to_nanoseconds(message.header.stamp) in self._tissue_stamps_ns:
                return data
            message.data = np.zeros_like(message.data)
            return self._types.serialize_message(message)
        try:
            gray = to_gray(decode_image_message(message))
        except PclenavError:  # pixels that cannot be decoded cannot be masked
            message.data = np.zeros(0, np.uint8)
            return self._types.serialize_message(message)
        return self._types.serialize_message(
            self._replace_pixels(message, self._mask_image(topic, gray, message.header.stamp))
        )

    def _mask_image(self, topic: str, gray: Array, stamp: Any) -> Array:
        masker = self._maskers[topic]
        try:
            masked = masker.mask_image(gray)
        except PclenavError:
            return np.zeros_like(gray)
        if masker.has_tissue:
            self._tissue_stamps_ns.append(stamp_to_nanoseconds(stamp))
        return masked

    def _replace_pixels(self, message: Any, gray: Array) -> Any:
        if hasattr(message, "encoding"):
            return MessageFactory(self._types.make_message).make_image(gray, message.header)
        message.format = "png"
        message.data = cv2.imencode(".png", gray)[1].ravel()
        return message
