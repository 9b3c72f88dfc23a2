"""Estimate the probe's tilt from a pCLE image."""
