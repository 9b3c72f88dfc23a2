"""Estimate the probe's tilt and gap from one image."""

import copy

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.field_content import check_focus
from pclenav_ros.microscopy.field_detection import VideoGeometry, check_field, crop_invalid_field, track_geometry
from pclenav_ros.microscopy.field_of_view import FieldOfView, crop_field_of_view, to_gray
from pclenav_ros.tilt.estimate import TiltEstimate
from pclenav_ros.tilt.models.config import ModelConfig
from pclenav_ros.tilt.models.inputs import make_network_input
from pclenav_ros.tilt.output_calibration import OutputCalibration
from pclenav_ros.tilt.runtime import Runtime


class Estimator:
    """Estimates the images of one video. Use `fork` for the images of another source."""

    def __init__(self, design: ModelConfig, calibration: OutputCalibration, runtime: Runtime) -> None:
        self._design = design
        self._calibration = calibration
        self._run_network = runtime
        self.geometry: VideoGeometry | None = None  # of the latest image; the only state between images

    def fork(self) -> "Estimator":
        """Return an estimator that shares this one's network and has seen no image."""
        estimator = copy.copy(self)
        estimator.geometry = None
        return estimator

    def estimate_tilt(self, image: Array) -> TiltEstimate:
        """Estimate the tilt and gap in a gray or color `image` of 8 or 16 bits.

        An unusable image gives an invalid estimate, which has a `fov_image` if the field's position is known.
        """
        try:
            gray = to_gray(image)
        except PclenavError as error:
            return TiltEstimate(error=error)
        self.geometry = track_geometry(gray, self.geometry)
        return self.estimate_with_geometry(gray, self.geometry)

    def estimate_with_geometry(self, gray: Array, geometry: VideoGeometry) -> TiltEstimate:
        """Estimate as `estimate_tilt` does, from the pixels of `gray` inside the given field only."""
        gray = geometry.filter_image(gray)
        try:
            check_field(gray, geometry)
            estimate = self.predict_unchecked(gray, geometry.field)
            if not np.isfinite(estimate.tilt_deg).all():
                raise PclenavError(ErrorCode.NOT_FINITE, "The network gave no finite angle; retrain the model.")
            if estimate.fov_image is not None:
                check_focus(estimate.fov_image)
        except PclenavError as error:
            return TiltEstimate(fov_image=crop_invalid_field(gray, geometry, error), error=error)
        return estimate

    def predict_unchecked(self, gray: Array, field: FieldOfView) -> TiltEstimate:
        """Return the network's prediction without validating the image."""
        inputs = make_network_input(gray, field, self._design)
        prediction, stddev = self._calibration.convert_outputs(self._run_network(inputs))
        return TiltEstimate(prediction, stddev, inputs if inputs.ndim == 2 else crop_field_of_view(gray, field))
