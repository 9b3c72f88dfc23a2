# Real hardware. Copy this file, fill it in, and pass it as params_file. docs/reference.md lists every parameter.

/**/smarpod_driver:
  ros__parameters:
    base_frame: smarpod_base
    # These have no default:
    # backend: library              # or ecm
    # address: "usb:sn:MCS2-00001234"   # for ecm, HOST or HOST:PORT
    # smarpod_model: 10001          # library only
    # tip_mm: [0.0, 0.0, 37.4]
    # probe_axis: [0.0, 0.0, 1.0]

# /**/pivot_controller:
#   ros__parameters:
#     commissioning: /data/rig.json

# /**/logbook:
#   ros__parameters:
#     calibration: /data/base.json   # from `pclenav calibrate-base`; without it, biopsies have no position
