# sawAtracsysFusionTrack, built with SI units. For a build in millimeters, add tracker_unit: mm.
# It repeats the last pose of an occluded tool with a zero stamp. The local topics are in the camera frame.

/**/navigation:
  ros__parameters:
    source: pose
    pointer: /atracsys/pointer/local/measured_cp
    reference: /atracsys/reference/local/measured_cp
