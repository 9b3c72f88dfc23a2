# The state of the registration procedure. The transform is on /tf only in the state "navigate".

string STATE_LANDMARKS="landmarks"
string STATE_TRACE="trace"
string STATE_CHECK="check"
string STATE_ACCEPT="accept"
string STATE_NAVIGATE="navigate"

std_msgs/Header header  # frame_id is the patient's reference frame
string image_frame
string procedure    # the name of its directory in the procedure store
string case_sha256

string state        # one of the STATE_ constants
string instruction  # the next step, as text for the surgeon
string reason       # "code: message" if the fit, a check or a hands-free capture was rejected
string next_point   # the landmark or check point to touch
bool tracing
bool calibrating
bool resumable      # navigation/resume can restore an earlier run's captures

string[] landmark_names          # those captured so far
geometry_msgs/Point[] landmarks  # m, in the same order
float64[] landmark_residuals     # m, from each to its planned position; empty until solved
uint32 strokes
geometry_msgs/Point[] trace      # m, without off-surface points, and downsampled as for the fit

RegistrationStage[] stages  # in order; the last is the result. Empty if no transform could be computed

string[] target_names
float64[] error_bounds  # m; the error at that target is under this with 95 % probability
geometry_msgs/Point centre  # m, in the image frame
float64[] covariance        # 6 x 6, of a small rotation (rad) about `centre` and a translation (m); empty until solved
float64 check_miss          # m, the error at the last verification of this fit; NaN without one

string guidance_region                 # the region whose trace would reduce the bound most; empty after an error
geometry_msgs/Point[] guidance_points  # m, a suggested stroke in that region, in the image frame
