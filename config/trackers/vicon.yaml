# ros2-vicon-receiver, on /vicon/SUBJECT/SEGMENT. It sends a zero position and quaternion for an occluded tool.

/**/navigation:
  ros__parameters:
    source: pose
    pointer: /vicon/pointer/pointer
    reference: /vicon/reference/reference
