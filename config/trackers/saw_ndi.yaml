# sawNDITracker, built with SI units. For a build in millimetres, add tracker_unit: mm.
# It repeats the last pose of a hidden tool with a zero stamp. The local topics are in the frame of the camera.

/**/navigation:
  ros__parameters:
    source: pose
    pointer: /NDI/pointer/local/measured_cp
    reference: /NDI/reference/local/measured_cp
