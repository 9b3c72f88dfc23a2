"""The simulated tissue's motion with breathing and the pulse."""

import math
from pathlib import Path

import numpy as np
from pydantic import Field

from pclenav_ros.config import Config
from pclenav_ros.formats.waveforms import read_waveform
from pclenav_ros.geometry.transforms import Array

_BREATHING_PERIOD_S = 4.0
_PULSE_PERIOD_S = 0.83
_EXCERPT_S = 60.0  # of a recorded waveform; the amplitudes are those of the excerpt


class MotionScene(Config):
    breathing_um: float = Field(0.0, ge=0, le=500, description="Half of the tissue's axial motion, peak to peak.")
    waveform: Path | None = Field(None, description="A table of time, breathing and pulse. Unset: a sine of 0.25 Hz.")
    lateral_fraction: float = Field(0.0, ge=0, le=2, description="Lateral breathing motion, relative to the axial.")
    pulse_fraction: float = Field(0.0, ge=0, le=1, description="Axial motion with the pulse, relative to breathing.")


class TissueMotion:
    """`direction` is 1 if inhalation moves the tissue away from the probe, and -1 if toward it."""

    def __init__(self, scene: MotionScene, seed: int, direction: int) -> None:
        rng = np.random.default_rng([seed, 5])
        azimuth_rad = rng.uniform(0, 2 * np.pi)
        lateral = scene.lateral_fraction * np.array([math.cos(azimuth_rad), math.sin(azimuth_rad)])
        self._amplitudes_um = direction * scene.breathing_um * np.array([[*lateral, 1], [0, 0, scene.pulse_fraction]])
        self._excerpt = _select_excerpt(read_waveform(scene.waveform), rng) if scene.waveform else None

    def compute_displacement_um(self, time_s: float) -> Array:
        """Return the displacement from time 0 along the tissue's two tangents and its inward normal."""
        if self._excerpt is None:
            return np.sin(2 * np.pi * time_s / np.array([_BREATHING_PERIOD_S, _PULSE_PERIOD_S])) @ self._amplitudes_um
        times_s, *signals = self._excerpt
        mirrored_s = abs((time_s + times_s[-1]) % (2 * times_s[-1]) - times_s[-1])  # then backward, without a jump
        return np.array([np.interp(mirrored_s, times_s, signal) for signal in signals]) @ self._amplitudes_um


def _select_excerpt(waveform: Array, rng: np.random.Generator) -> Array:
    """Return rows of time, breathing and pulse. Each starts at 0, and both signals have a range of 2."""
    times_s = waveform[:, 0]
    start_s = rng.uniform(times_s[0], max(times_s[0], times_s[-1] - _EXCERPT_S))
    first_index = min(int(np.searchsorted(times_s, start_s)), len(times_s) - 2)
    end_index = max(int(np.searchsorted(times_s, start_s + _EXCERPT_S)), first_index + 1) + 1
    excerpt = (waveform[first_index:end_index] - waveform[first_index]).T.copy()
    excerpt[1:] *= 2 / np.maximum(np.ptp(excerpt[1:], axis=1, keepdims=True), 1e-12)
    return excerpt
