std_msgs/Header header
int32[] ids
string[] frames
bool[] inbound
geometry_msgs/Pose[] poses
