# The accuracy verification of the current registration. Published at each change, and once a second.

std_msgs/Header header  # frame_id is the image frame

bool recording                          # a verification stroke is in progress
geometry_msgs/Point[] suggested_points  # m, a stroke that constrains all six degrees of freedom
geometry_msgs/Point[] points            # m, of the verification in progress, or else of the last one

bool passed       # the last verification of the current captures passed
float64 age       # s since then; NaN unless `passed`
float64 residual  # m, the RMS residual of the last verification; NaN without one
bool requested    # the surgeon should verify now
string reason     # "code: message" if one is requested, or if the last one failed or was insufficient
