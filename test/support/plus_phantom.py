"""The real stylus recording of PLUS's phantom registration test."""

import numpy as np

from pclenav_ros.formats.tracker_logs import read_tracks
from pclenav_ros.geometry.transforms import (
    transform_points,
)
from pclenav_ros.tracking.config import SampleValidationConfig
from pclenav_ros.tracking.dwell_detector import DwellDetector, TipSample
from pclenav_ros.tracking.sample_validation import TrackerSample
from pclenav_ros.tracking.synchronizer import ReferenceSynchronizer

# From PLUS's phantom registration test.
STYLUS_TIP_MM = np.array([108.565, 7.77385, 2.5389])
PHANTOM_LANDMARKS_MM = np.c_[
    np.repeat([104.3, -34.3], 4), [(5, 20), (45, 20), (45, 0), (-5, 0), (45, 15), (-5, 20), (-5, 0), (45, 0)]
]


def detect_stylus_dwells(shared):
    trajectories = read_tracks(next((shared / "data/tracker/plus_phantom_registration").glob("*.igs.mha")))
    synchronizer = ReferenceSynchronizer(SampleValidationConfig(), use_reference=True)
    detector = DwellDetector()
    dwells_mm = []
    for index, stamp_s in enumerate(trajectories["StylusToTracker"].stamps_s):
        for tool, name in (("pointer", "StylusToTracker"), ("reference", "ReferenceToTracker")):
            sample = TrackerSample(tool, trajectories[name].poses[index], "", round(stamp_s * 1e9))
            for stylus in synchronizer.on_sample(sample, stamp_s):
                detector.add_sample(
                    TipSample(transform_points(stylus.pose, STYLUS_TIP_MM), stylus.stamp_s, stylus.pose)
                )
                if (dwell_mm := detector.detect_dwell()) is not None:
                    dwells_mm.append(dwell_mm)
    return dwells_mm
