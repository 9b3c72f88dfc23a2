"""The ROS 2 nodes, with one module for each executable."""
