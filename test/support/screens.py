"""Uncropped screen images of a microscope's viewer."""

from functools import cache

import cv2
import numpy as np

from pclenav_ros.microscopy.field_detection import find_field
from pclenav_ros.sim.probe.datasets import generate_site_images

NAME_REGION = np.s_[270:310, 380:560]  # inside the screen's centered circle


@cache
def render_tissue():
    return cv2.resize(next(generate_site_images(0, 0, 1))[0], (340, 340), interpolation=cv2.INTER_AREA)


def make_screen(field_value=None, background=0, noise=0.0):
    """Return a viewer's screen with a name beside the field, which holds tissue or a constant `field_value`."""
    tissue = render_tissue()
    field = find_field(tissue)
    is_inside = cv2.circle(np.zeros_like(tissue), (int(field.x), int(field.y)), int(field.radius), 1, -1) > 0
    screen = np.full((480, 720), background, np.uint8)
    screen[60:400, 20:360][is_inside] = tissue[is_inside] if field_value is None else field_value
    cv2.putText(screen, "DOE, JANE", (385, 300), cv2.FONT_HERSHEY_SIMPLEX, 1, 255, 3)
    return np.clip(screen + np.random.default_rng(0).normal(0, noise, screen.shape), 0, 255).astype(np.uint8)
