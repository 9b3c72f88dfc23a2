int32 id
string name
bool tracking_valid
geometry_msgs/Pose pose
