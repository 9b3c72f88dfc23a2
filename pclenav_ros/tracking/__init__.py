"""Validate and synchronize tracker samples, and calibrate tracked tools."""
