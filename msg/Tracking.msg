# Which tools currently have a valid pose. Published at 5 Hz.

std_msgs/Header header
string[] tools
bool[] visible
uint64[] lost_samples  # of each tool, since the start
string reason          # "code: message" if the tip's position relative to the patient is unknown
