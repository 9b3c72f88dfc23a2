# The simulation. docs/reference.md lists every parameter.
# The probe's mount and the tool tips are each set twice: as the simulator's ground truth, and as the calibration of the
# node under test. Change only one of the two to simulate a calibration error.

/**/smarpod_driver:
  ros__parameters:
    base_frame: sim_smarpod_base
    tip_mm: [0.0, 0.0, 37.4]
    probe_axis: [0.0, 0.0, 1.0]

/**/sim_microscope:
  ros__parameters:
    tip_mm: [0.0, 0.0, 37.4]
    probe_axis: [0.0, 0.0, 1.0]
    image_right: [1.0, 0.0, 0.0]
    image_mirrored: false

/**/pivot_controller:
  ros__parameters:
    image_right: [1.0, 0.0, 0.0]
    image_mirrored: false

/**/sim_surgeon:
  ros__parameters:
    pointer_tip_mm: [-12.0, 0.0, 160.0]
    probe_tip_mm: [0.0, 25.0, 90.0]

/**/navigation:
  ros__parameters:
    pointer_tip_mm: [-12.0, 0.0, 160.0]
    probe: probe/measured_cp

/**/logbook:
  ros__parameters:
    probe_tip_mm: [0.0, 25.0, 90.0]
