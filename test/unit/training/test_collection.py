from contextlib import nullcontext

import numpy as np
import pytest

from pclenav_ros.formats.raw_frames import RawFrameReader, write_raw_frame
from pclenav_ros.formats.tilt_dataset import read_labels
from pclenav_ros.progress import ignore_progress
from pclenav_ros.sim.probe.closed_loop import MOUNT, ClosedLoopSimulator
from pclenav_ros.sim.probe.scene import Rig, Scene
from pclenav_ros.training.collection import automatic
from pclenav_ros.training.collection.dataset_directory import DatasetDirectory
from pclenav_ros.training.collection.tilt_sweep import plan_sweep

MIRRORED_MOUNT = MOUNT.model_copy(update={"image_right": (0.6, 0.8, 0), "image_mirrored": True})


def test_plan_sweep_has_the_papers_tilts_and_true_labels():
    rig = Rig(MIRRORED_MOUNT, Scene(start_tilt_deg=(0, 0)))
    waypoints = plan_sweep(MIRRORED_MOUNT, np.eye(4), 10)
    assert sorted(each.tilt_deg[1] for each in waypoints if each.name[0] == "y") == list(np.arange(-20, 21) / 2)
    start_gap_um = rig.compute_truth(np.eye(4)).gap_um
    for waypoint in waypoints:
        truth = rig.compute_truth(waypoint.pose)
        assert np.degrees(np.arctan(truth.slope)) == pytest.approx(waypoint.tilt_deg, abs=1e-6)
        assert truth.gap_um - start_gap_um == pytest.approx(waypoint.retraction_um, abs=0.6)


@pytest.mark.slow
def test_collect_sites_from_a_tilted_start_labels_separate_sites_with_the_true_pose(tmp_path, monkeypatch):
    simulator = ClosedLoopSimulator(Rig(MIRRORED_MOUNT, Scene(seed=4, start_tilt_deg=(3, 3))), None)
    reader = RawFrameReader()
    truths_by_frame = {}
    truths_by_path = {}

    def read_frame_at(pose):
        frame = reader.read_frame(simulator.rig.render_image(pose))
        truths_by_frame[id(frame)] = simulator.truth
        return frame

    def write_frame_with_truth(path, frame, masker):
        truths_by_path[path] = truths_by_frame[id(frame)]
        write_raw_frame(path, frame, masker)

    simulator.estimate_at = read_frame_at
    monkeypatch.setattr(automatic, "write_raw_frame", write_frame_with_truth)
    dataset = DatasetDirectory(tmp_path / "sites")
    assert (
        automatic.collect_sites(lambda: nullcontext(simulator.open_session()), dataset, 2, 4, 0, ignore_progress) == 2
    )

    labels = read_labels(dataset.path)
    truths = [truths_by_path[label.file] for label in labels]
    true_values = np.array([[*np.degrees(np.arctan(truth.slope)), truth.gap_um] for truth in truths])
    errors = np.abs([label.target for label in labels] - true_values)
    assert len(labels) == 2 * automatic.FRAMES_PER_SITE
    assert errors[:, :2].max() < 0.4
    assert errors[:, 2].max() < 6
    assert np.linalg.norm(np.subtract(truths[-1].shift_um, truths[0].shift_um)) > 582
    assert simulator.min_gap_um > -15
