import dataclasses
import math

import numpy as np
import pytest
from helpers import assert_raises_code
from numpy.testing import assert_allclose
from patient_fixture import TIP_MM, NavigatorFixture
from scipy.spatial.transform import Rotation
from shapes import make_sphere

from pclenav_ros.anatomy.structures import PlannedTrajectory, Structure
from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.json_record import write_record
from pclenav_ros.formats.ros_parameters import resolve_tip_calibration
from pclenav_ros.geometry.transforms import make_transform
from pclenav_ros.navigation.config import NavigationConfig
from pclenav_ros.navigation.history import find_current_acceptance
from pclenav_ros.navigation.proximity import ProximityMonitor
from pclenav_ros.tracking.pivot_calibration import TipCalibration

TARGET_MM = np.array([0.0, -20.0, -10.0])
DRILL_TIP_MM = np.subtract(TIP_MM, (5, 0, -40))
TOOLS = {
    "drill": {"marker": "drill/pose", "tip_mm": DRILL_TIP_MM.tolist(), "tip_stddev_mm": 1, "direction": (0, 0, 2)},
    "suction": {"marker": "suction/pose"},
}


@pytest.fixture(scope="module")
def planned_case(case):
    structures = {"carotid": Structure(make_sphere(TARGET_MM, 5), 3.0)}
    return dataclasses.replace(case, structures=structures)


@pytest.fixture
def fixture(planned_case):
    """Three tools with one tip position. The suction has no calibration."""
    events = []
    fixture = NavigatorFixture(planned_case, save=events.append, tools=TOOLS)
    fixture.events = events
    fixture.register_patient()
    fixture.marker_offsets = {"drill": make_transform(None, (5, 0, -40)), "suction": make_transform(None, (0, 9, 0))}
    return fixture


def get_tips(fixture, position_mm):
    return {tip.tool: tip for tip in fixture.hold_tip(position_mm, 0.05)}


def test_tools_have_own_tips_and_bounds_and_calibration_keeps_registration(fixture, monkeypatch):
    registration = fixture.procedure.accepted_registration
    tips = get_tips(fixture, TARGET_MM)
    assert tips.keys() == {"pointer", "drill"}
    assert_allclose(tips["drill"].position_mm, tips["pointer"].position_mm, atol=1e-6)
    assert tips["drill"].bound_mm > tips["pointer"].bound_mm + 0.5
    assert np.linalg.norm(tips["drill"].direction) == pytest.approx(1)

    fixture.execute_command("select_tool", "Suction")
    with assert_raises_code(ErrorCode.NOT_CALIBRATED):
        fixture.execute_command("measure_target")
    fixture.execute_command("start_tip_calibration")
    compute_poses = fixture.compute_poses
    with monkeypatch.context() as patch:  # the head is at the same position every 8 s
        patch.setattr(
            fixture, "compute_poses", lambda tip_mm, time_s: compute_poses(tip_mm, 8 * round(100 * time_s), 0.5)
        )
        assert {tip.tool for tip in fixture.hold_tip(TARGET_MM, 1)} == {"pointer", "drill"}
    assert "did not show the shaft" in fixture.execute_command("finish_tip_calibration")
    tips = get_tips(fixture, TARGET_MM)
    assert_allclose(tips["suction"].position_mm, tips["pointer"].position_mm, atol=0.05)
    assert fixture.procedure.accepted_registration is registration
    assert find_current_acceptance(fixture.events)
    assert fixture.verify_accuracy().startswith("passed")


@pytest.mark.hazard
def test_structure_warning_begins_at_margin_plus_each_tools_bound(fixture):
    tips = fixture.move_tip(np.linspace(TARGET_MM - [0, 25, 0], TARGET_MM, 100))
    for tool in ("pointer", "drill"):
        own_tips = [tip for tip in tips if tip.tool == tool]
        first_index = next(index for index, tip in enumerate(own_tips) if tip.structures[0].is_warning)
        first = own_tips[first_index]
        assert np.linalg.norm(first.position_mm - TARGET_MM) - 5 == pytest.approx(3 + first.bound_mm, abs=0.3)
        assert all(tip.structures[0].is_warning for tip in own_tips[first_index:])
        assert own_tips[-1].structures[0].distance_mm < -3


def test_measure_trajectories_gives_offset_angle_and_depth():
    monitor = ProximityMonitor({}, {"a": PlannedTrajectory(np.array([1.0, 2, 3]), np.array([1.0, 52, 3]))})
    direction = Rotation.from_euler("x", 7, degrees=True).apply([0, 1, 0])
    (before,) = monitor.measure_trajectories(np.array([4.0, 12, 7]), direction)
    (beyond,) = monitor.measure_trajectories(np.array([1.0, 54, 3]), None)
    assert before[1:] == pytest.approx((5, math.radians(7), 40))
    assert beyond[1:] == pytest.approx((0, math.nan, -2), nan_ok=True, abs=1e-6)


def test_replace_case_with_edited_plan_keeps_registration(registered, planned_case):
    image_from_patient = registered.procedure.accepted_registration.image_from_patient
    registered.navigator.replace_case(dataclasses.replace(planned_case, targets={"sella": TARGET_MM}), "abc")
    registration = registered.procedure.accepted_registration
    assert np.array_equal(registration.image_from_patient, image_from_patient)
    assert list(registration.error_bound_mm) == ["sella"]
    assert get_tips(registered, TARGET_MM)["pointer"].structures[0].is_warning


@pytest.mark.parametrize("change", ["landmark", "distant_target"])
def test_replace_case_with_other_anatomy_or_excessive_bound_is_rejected(registered, case, change):
    face = dataclasses.replace(case.face, landmarks={**case.landmarks, "nasion": case.landmarks["nasion"] + 0.1})
    edits = {"face": face} if change == "landmark" else {"targets": {"far": np.array([0.0, 900, 0])}}
    with assert_raises_code(ErrorCode.WRONG_STEP if change == "landmark" else ErrorCode.BOUND_TOO_LARGE):
        registered.navigator.replace_case(dataclasses.replace(case, **edits), "abc")
    assert registered.procedure.case is case
    assert registered.procedure.accepted_registration


def test_config_resolves_dotted_parameters_and_records(tmp_path):
    write_record(tmp_path / "a.json", TipCalibration(tip_mm=(1, 2, 3), stddev_mm=0.4, direction=(0, 1, 0)), False)
    values = {"tools.drill.marker": 7, "tools.drill.tip_calibration": tmp_path / "a.json"}
    config = resolve_tip_calibration(NavigationConfig.parse(values))
    assert config.marker_names["drill"] == "7"
    assert config.list_tool_calibrations()["drill"].direction == (0, 1, 0)
    assert "a.json" not in config.model_dump_json()


@pytest.mark.parametrize(
    "tools",
    [
        {"probe": {"marker": "a"}},
        {"my drill": {"marker": "a"}},
        {"drill": {"marker": "pointer/measured_cp"}},
        {"drill": {"marker": "a", "direction": (0, 0, 0)}},
    ],
)
def test_config_with_invalid_tool_is_rejected(tools):
    with assert_raises_code(ErrorCode.BAD_PARAMETER):
        NavigationConfig.parse({"tools": tools})
