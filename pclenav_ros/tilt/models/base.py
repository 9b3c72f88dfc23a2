"""The interface of a tilt network, as training, the runtime and the model file use it."""

from abc import ABC, abstractmethod

from numpy.random import Generator
from torch import Tensor, nn

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.field_of_view import FieldOfView
from pclenav_ros.tilt.models.config import ModelConfig
from pclenav_ros.tilt.models.inputs import get_input_shape, make_network_input


class TiltNetwork(nn.Module, ABC):
    """A prediction or label is [tilt x, tilt y] in degrees and the gap in micrometers. An unknown value is NaN."""

    design: ModelConfig

    @property
    def input_shape(self) -> tuple[int, ...]:
        return get_input_shape(self.design)

    def preprocess_image(self, gray: Array, field: FieldOfView) -> Array:
        return make_network_input(gray, field, self.design)

    @abstractmethod
    def forward(self, inputs: Tensor) -> Tensor:
        """Return (batch, 2, 3): the prediction, and its expected absolute error."""

    @abstractmethod
    def compute_loss(self, inputs: Tensor, labels: Tensor) -> Tensor: ...

    @abstractmethod
    def augment_batch(self, inputs: Array, labels: Array, rng: Generator) -> None:
        """Apply random flips in place to a batch and its labels."""
