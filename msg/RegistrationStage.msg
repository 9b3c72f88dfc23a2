# The estimate after one stage of a registration.

string name  # svd, network or icp
geometry_msgs/Transform image_from_patient
float64 landmark_rms  # m, RMS distance between measured and planned landmarks
float64 surface_mean  # m, mean distance from the traced points to the skin; NaN without a trace
