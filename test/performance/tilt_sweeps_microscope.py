"""The optics of ../shared/acceptance/tilt_sweeps.py as a `--microscope` file.

That generator renders fixed sites, so this adapter adds the translation along the tissue.
"""

import runpy
from pathlib import Path

import cv2
import numpy as np

GENERATOR = runpy.run_path(str(Path(__file__).resolve().parents[3] / "shared" / "acceptance" / "tilt_sweeps.py"))


class TiltSweepsMicroscope:
    def __init__(self, probe_seed, site_seed, texture):
        self._probe = GENERATOR["Probe"].numbered(probe_seed)
        self._rng = np.random.default_rng([probe_seed, site_seed])
        self._site = GENERATOR["Site"](texture.astype(np.float32) / 255, self._rng)
        self._blur_stack = self._site.stack
        self._relief_um = self._site.relief_um
        self.depth_of_focus_um = self._probe.depth_um

    def render(self, tilt_deg, gap_um, shift_um):
        shift_px = shift_um * GENERATOR["FIBRES"] / self._probe.field_um
        self._site.stack = np.stack([translate_image(image, shift_px) for image in self._blur_stack])
        self._site.relief_um = translate_image(self._relief_um, shift_px)
        rim_lift_um = self._probe.lift_um * np.hypot(*np.tan(np.radians(tilt_deg)))  # the generator adds this
        self._site.gap_um = gap_um - rim_lift_um
        return GENERATOR["render"](self._probe, self._site, tilt_deg, self._rng)[0]


def translate_image(image, shift_px):
    if np.abs(shift_px).max() < 0.02:
        return image
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, np.c_[np.eye(2), shift_px], image.shape, flags=flags, borderMode=cv2.BORDER_REFLECT)


def create_microscope(probe_seed, site_seed, texture):
    return TiltSweepsMicroscope(probe_seed, site_seed, texture)
