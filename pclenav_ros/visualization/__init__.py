"""Rendered images of the skin and the scan, plots, and the procedure report."""
