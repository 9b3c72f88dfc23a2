# One navigated tool and its calibration.

string name
string tip_topic  # its NavigatedTip messages, relative to the navigation node's namespace
string tip_frame  # its tip on /tf; z points along the shaft and out of the tip, if the direction is known

bool calibrated
geometry_msgs/Point tip          # m, in the frame of the tool's marker; NaN unless calibrated
float64 tip_stddev               # m
geometry_msgs/Vector3 direction  # the shaft's unit vector toward the tip, in the same frame; NaN if unknown
