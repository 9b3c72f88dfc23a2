# ndisys_ros2. A tool is named by its id. An occluded tool has inbound false and the identity as its pose.

/**/navigation:
  ros__parameters:
    source: array
    array_topic: /rigid_poses
    array_type: ndi_msgs/msg/RigidArray
    pointer: "1"
    reference: "2"
