"""Rigid transforms, their uncertainty, and unit conversions."""
