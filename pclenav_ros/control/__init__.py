"""The controller that keeps the probe perpendicular to the tissue."""
