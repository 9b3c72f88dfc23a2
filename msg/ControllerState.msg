# The state of the alignment controller. Published on change, and latched. A change of `message` alone is not published.

string STATE_DISARMED="disarmed"
string STATE_HOLDING="holding"        # no usable image
string STATE_MEASURING="measuring"
string STATE_MOVING="moving"
string STATE_CHECKING="checking"
string STATE_SCANNING="scanning"      # translating along the tissue
string STATE_ALIGNED="aligned"
string STATE_UNVERIFIED="unverified"  # at rest, without evidence that the tilt is in range
string STATE_RETRACTING="retracting"  # from tissue that cannot be followed; the arming then ends

string ACTION_ALIGN="align"
string ACTION_MOVE_TIP="move_tip"
string ACTION_SCAN_AREA="scan_area"

std_msgs/Header header  # the time of the change
string state
string action  # the action whose goal is executing; empty without one

string code     # the error code of the cause of disarming, or of a warning while armed; empty without one
string message

uint32 scan_count  # the number of area scans started since the node's start

# From the commissioning record; NaN without one
float64 field_radius                # m, of the image on pcle/field
geometry_msgs/Vector3 image_x_axis  # the image's right, as a unit vector in the platform's frame
geometry_msgs/Vector3 image_y_axis  # the image's bottom
