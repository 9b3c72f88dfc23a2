# The pointer's tip in the image frame. It is published only while navigating, and only from valid samples.

std_msgs/Header header  # the sample's stamp, and the image frame
geometry_msgs/Point position  # m, LPS (left, posterior, superior)
float64 error_bound           # m, at 95 %: includes registration error, tip calibration error and tracker noise
float64[] target_distances    # m, in the order of Registration's target_names
