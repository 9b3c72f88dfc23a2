"""Descriptions and processes of the nodes to start, without rclpy."""
