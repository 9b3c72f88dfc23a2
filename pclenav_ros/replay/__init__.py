"""Replay a bag through the nodes' algorithms without ROS, and compare the outputs."""
