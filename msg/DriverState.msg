# The state of the robot's driver. Published on change, and latched.

# CRTK's operating states
string STATE_DISABLED="DISABLED"
string STATE_ENABLED="ENABLED"
string STATE_PAUSED="PAUSED"
string STATE_FAULT="FAULT"

std_msgs/Header header  # the time of the change, and the base frame
string state
bool is_homed
bool is_busy  # homing is in progress

string code     # the error code of the latched fault; empty without one
string message  # the fault's value, limit and remedy

float64 used_depth  # m, the net approach that counts against max_depth_um
uint64 session_id   # increases with each enable and each start of the driver
string rig          # identifies the device; commissioning records are bound to it

rcl_interfaces/Parameter[] parameters  # the probe's geometry and the safety limits, in the units of their names
