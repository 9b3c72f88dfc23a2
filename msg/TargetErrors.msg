# Touches of named targets under the current registration. They are measured, and never fitted.

std_msgs/Header header  # frame_id is the image frame

string[] target_names           # one element for each touch, in order; a target may repeat
string[] tool_names
geometry_msgs/Vector3[] errors  # m, the navigated position minus the planned position
float64[] error_bounds          # m, predicted at 95 % when the target was touched

# Of the errors' lengths, in m; NaN without touches.
float64 mean
float64 rms
float64 maximum
