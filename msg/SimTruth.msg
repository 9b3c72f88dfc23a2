# The simulator's ground truth for the probe. No node under test reads it.

std_msgs/Header header
float64 tilt           # rad, between the probe and the tissue's normal
float64 gap            # m
float64 tip_drift_max  # m, the tip's largest displacement along the tissue so far
