"""The browser console: a ROS client that shows the nodes' state and forwards commands to them."""
