"""Collection of tilt data sets on a robot."""
