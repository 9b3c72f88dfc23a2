# vrpn_mocap, which publishes as best effort. For an occluded tool, its server stops sending or repeats the last pose.

/**/navigation:
  ros__parameters:
    source: pose
    pointer: /vrpn_mocap/pointer/pose
    reference: /vrpn_mocap/reference/pose
