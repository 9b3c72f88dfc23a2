# The navigated tools. Published at each change; Tracking says which are visible.

std_msgs/Header header
Tool[] tools
string selected     # the tool that captures points, and whose tip is on navigation/tip
string calibrating  # the tool whose pivot calibration is in progress, or empty
