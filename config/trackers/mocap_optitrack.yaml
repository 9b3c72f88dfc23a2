# mocap_optitrack. The topics are those of its own configuration. It publishes nothing for an occluded tool.

/**/navigation:
  ros__parameters:
    source: pose
    pointer: /Robot_1/pose
    reference: /Robot_2/pose
