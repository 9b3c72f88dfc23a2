"""The FF-ViT architectures and their training presets. A model configuration's field names are keys in model files."""

from typing import Literal

from pydantic import Field

from pclenav_ros.config import Config

PATCH_GRID = (8, 16)  # rows and columns of patches in a crop


class CropModelConfig(Config):
    """The published architecture: one angle from each of two crops."""

    height: int = Field(ge=32, le=1024, multiple_of=PATCH_GRID[0])
    width: int = Field(ge=64, le=2048, multiple_of=PATCH_GRID[1])
    mirrored_columns: int = Field(ge=0, le=16)  # on each side, counted in `width`
    diagonal_fill: float = Field(gt=0, le=0.97)  # the crop's diagonal as a fraction of the field's diameter
    spectrum: Literal["complex", "log_magnitude"]
    channels: int = Field(ge=8, le=1024, multiple_of=2)
    depth: int = Field(ge=1, le=32)
    trunk_heads: int = Field(ge=1, le=16)
    pyramid_heads: int = Field(ge=1, le=16)
    head_size: int = Field(ge=8, le=128)


class FieldModelConfig(Config):
    """One pass over the whole field of view."""

    channels: int = Field(ge=32, le=1024, multiple_of=32)
    depth: int = Field(ge=1, le=32)
    without: Literal["fourier", "attention", "blur"] | None = None  # for an ablation


type ModelConfig = CropModelConfig | FieldModelConfig


class OptimizerConfig(Config):
    epochs: int
    batch_size: int  # images
    learning_rate: float  # after a linear warmup from 10 % of it, over the first 10 % of training
    anneal: bool  # whether the learning rate then decays linearly to zero
    augment: bool


class TiltPreset(Config):
    design: ModelConfig
    training: OptimizerConfig  # from random weights
    fine_tuning: OptimizerConfig | None = None  # from trained weights, if it differs


PRESETS = {
    "field": TiltPreset(
        design=FieldModelConfig(channels=96, depth=2),
        training=OptimizerConfig(epochs=9, batch_size=32, learning_rate=2e-3, anneal=True, augment=True),
        fine_tuning=OptimizerConfig(epochs=8, batch_size=16, learning_rate=1e-3, anneal=True, augment=True),
    ),
    "compact": TiltPreset(
        design=CropModelConfig(
            height=128,
            width=224,
            mirrored_columns=2,
            diagonal_fill=0.96,
            spectrum="log_magnitude",
            channels=64,
            depth=3,
            trunk_heads=2,
            pyramid_heads=1,
            head_size=32,
        ),
        # At 1e-3 the residual stream can diverge, until every crop gives the same prediction.
        training=OptimizerConfig(epochs=20, batch_size=32, learning_rate=4e-4, anneal=True, augment=True),
    ),
    "paper": TiltPreset(
        design=CropModelConfig(
            height=256,
            width=448,
            mirrored_columns=4,
            diagonal_fill=0.96,
            spectrum="complex",
            channels=192,
            depth=12,
            trunk_heads=3,
            pyramid_heads=8,
            head_size=64,
        ),
        training=OptimizerConfig(
            epochs=100, batch_size=256, learning_rate=1e-4, anneal=False, augment=False
        ),  # 512 crops
    ),
}
