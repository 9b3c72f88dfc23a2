"""Build the network for a model configuration."""

from pclenav_ros.tilt.models.base import TiltNetwork
from pclenav_ros.tilt.models.config import FieldModelConfig, ModelConfig
from pclenav_ros.tilt.models.ffvit import FFViT
from pclenav_ros.tilt.models.field_vit import FieldViT


def build_network(design: ModelConfig) -> TiltNetwork:
    return FieldViT(design) if isinstance(design, FieldModelConfig) else FFViT(design)
