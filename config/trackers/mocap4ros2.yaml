# mocap4ros2_optitrack, once its lifecycle node is active. A tool is named by its streaming id or its name in Motive.
# An occluded tool has tracking_valid false. If only version 1 is installed, mocap4r2_msgs/msg/RigidBodies is read.

/**/navigation:
  ros__parameters:
    source: array
    array_topic: /rigid_bodies
    array_type: mocap4r2_interfaces/msg/RigidBodies
    pointer: "1"
    reference: "2"
