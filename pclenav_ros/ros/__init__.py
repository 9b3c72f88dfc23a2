"""The rclpy code that nodes and clients share."""
