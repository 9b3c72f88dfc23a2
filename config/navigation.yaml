# The navigation node on a real tracker. Put your changes in a file like this one and pass it as params_file.
# docs/reference.md lists every parameter.

/**/navigation:
  ros__parameters:
    # A driver that publishes the marker's pose needs your pointer's record from `pclenav calibrate-tip`:
    # tip_calibration: /data/pointer.json
    # Without one, calibrate live, or publish the tip itself on pointer/point.

    # Your tools' topics, frames or ids, where they differ from those of the preset in trackers/:
    # pointer: pointer/measured_cp
    # reference: reference/measured_cp

    # Set this to false only if the head cannot move in the frame of the pointer's samples.
    use_reference: true
