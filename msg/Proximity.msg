# One tool relative to the case's structures and trajectories. Published for each navigated sample of each tool.
# A tool without recent messages is not tracked, and its distances are unknown.

std_msgs/Header header  # the sample's stamp, and the image frame
string tool
geometry_msgs/Point position     # m, the tip
geometry_msgs/Vector3 direction  # the shaft's unit vector toward the tip; NaN if unknown
float64 error_bound              # m, at 95 %, as in NavigatedTip

bool warning  # whether any element of `warnings` is true
string[] structure_names
float64[] distances  # m, from the tip to each structure's surface; negative inside
float64[] margins    # m
bool[] warnings      # distance - error_bound < margin
geometry_msgs/Point closest_point  # m, on the structure with the least distance - margin; NaN without structures

string[] trajectory_names
float64[] lateral_distances  # m, from the tip to the line through each trajectory's entry and target
float64[] angles             # rad, between the shaft and that line's direction; NaN if `direction` is unknown
float64[] remaining_depths   # m, along the line from the tip to the target; negative beyond it
