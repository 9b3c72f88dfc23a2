import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pclenav_ros.errors import PclenavError
from pclenav_ros.geometry.transforms import make_transform
from pclenav_ros.sim.probe.scene import Rig, Scene


def test_compute_truth_slope_matches_gap_gradient(mount):
    rig = Rig(mount, Scene(seed=1))
    pose = make_transform(Rotation.from_euler("xyz", [2, -1, 5], degrees=True), [1e-4, 0, 0])
    truth = rig.compute_truth(pose)
    for axis in (0, 1):
        moved = rig.compute_truth(pose @ make_transform(translation=100e-6 * mount.axes[axis]))
        assert (moved.gap_um - truth.gap_um) / 100 == pytest.approx(truth.slope[axis])
    assert all(5 <= Rig(mount, Scene(seed=seed)).compute_truth(np.eye(4)).tilt_deg <= 9 for seed in range(8))


def test_compute_truth_follows_dome_and_breathing(mount):
    rig = Rig(mount, Scene(start_tilt_deg=(0, 0), dome_radius_mm=15, breathing_um=50))
    apex = rig.compute_truth(np.eye(4))
    flank = rig.compute_truth(make_transform(translation=[0.0015, 0, 0]))
    assert flank.slope == pytest.approx([0.1, 0], abs=1e-3)
    assert flank.gap_um - apex.gap_um == pytest.approx(75, abs=1)
    assert abs(rig.compute_truth(np.eye(4), 1.0).gap_um - rig.compute_truth(np.eye(4), 3.0).gap_um) == pytest.approx(
        100
    )


def test_compute_truth_with_a_waveform_scales_it_and_moves_sideways(mount, tmp_path):
    times_s = np.arange(0, 10, 0.02)
    rows = [f"{time_s:.2f};{7 + 3 * np.sin(time_s) ** 3:.5f}" for time_s in times_s]
    (tmp_path / "breath.csv").write_text("\n".join(["Recorded at rest", "T_s;Resp", *rows]))
    scene = Scene(start_tilt_deg=(0, 0), breathing_um=50, lateral_fraction=0.2, waveform=tmp_path / "breath.csv")
    rig = Rig(mount, scene)
    truths = [rig.compute_truth(np.eye(4), time_s) for time_s in np.arange(0, 25, 0.02)]
    gaps_um = [truth.gap_um for truth in truths]
    assert np.ptp(gaps_um) == pytest.approx(100, abs=0.5)
    assert np.abs(np.diff(gaps_um)).max() < 2
    assert np.hypot(*np.ptp([truth.shift_um for truth in truths], axis=0)) == pytest.approx(20, abs=0.1)


@pytest.mark.parametrize(
    ("text", "message"), [("t_s,x\n0,1\n", "resp"), ("t_s,resp\n0,1\n", "two rows"), ("t_s,resp\n1,1\n1,2\n", "line 3")]
)
def test_rig_with_a_bad_waveform_names_the_cause(mount, tmp_path, text, message):
    (tmp_path / "breath.csv").write_text(text)
    with pytest.raises(PclenavError, match=message):
        Rig(mount, Scene(waveform=tmp_path / "breath.csv"))


def test_render_image_with_drag_holds_the_site_until_it_slips(mount):
    rig = Rig(mount, Scene(start_tilt_deg=(0, 0), drag_um=50))
    for travel_um, expected_um in ((40, 0), (120, 70), (60, 70)):
        pose = make_transform(translation=[travel_um * 1e-6, 0, 0])
        rig.render_image(pose)
        assert rig.compute_truth(pose).shift_um[0] == pytest.approx(expected_um, abs=1e-6)
