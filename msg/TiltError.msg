# The probe's tilt relative to the tissue, from one image. An unknown value is NaN.

std_msgs/Header header  # copied from the image

float64 tilt_x  # rad; positive where the gap to the tissue grows toward the image's right
float64 tilt_y  # rad; positive where it grows toward the image's bottom
float64 gap     # m, at the center of the field of view

float64 tilt_x_stddev  # rad
float64 tilt_y_stddev  # rad
float64 gap_stddev     # m

bool valid
string reason  # "code: message" when not valid
