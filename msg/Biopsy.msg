# An optical biopsy that has been saved.

string procedure  # the name of its directory in the procedure store
uint32 number
string label
TiltError tilt  # with the image's stamp

geometry_msgs/Point position  # m, the probe's tip in the image frame; NaN if unknown
float64 error_bound           # m, at 95 %
string reason                 # "code: message" if there is no position
