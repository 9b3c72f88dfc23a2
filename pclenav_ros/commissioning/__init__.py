"""Procedures that move a rig through known poses to measure its camera, optics and tilt model."""
