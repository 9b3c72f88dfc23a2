import os
import sys
from pathlib import Path

import pytest
from launch_plans import LAUNCH_NAMES, get_launch_path, load_launch_file, plan_launch_file

from pclenav_ros.errors import PclenavError
from pclenav_ros.paths import get_shipped_case_path

ROOT = Path(__file__).parents[3]
PROBE_NODES = {"tilt_estimator", "pivot_controller", "logbook", "mosaicker"}


def get_overrides(plan):
    return {spec.executable: spec.overrides for spec in plan.specs}


@pytest.mark.parametrize("name", LAUNCH_NAMES)
def test_launch_file_arguments_are_documented(name):
    section = (ROOT / "docs/reference.md").read_text().split("## Launch files")[1].split("\n## ")[0]
    (row,) = (line for line in section.splitlines() if line.startswith(f"| `{name}.launch.py`"))
    documented_text = section.split("|")[0] + row
    assert [item.name for item in load_launch_file(name)["ARGUMENTS"] if f"`{item.name}`" not in documented_text] == []


def test_launch_names_cover_every_launch_file():
    assert set(get_launch_path("sim").parent.glob("*.py")) == set(map(get_launch_path, LAUNCH_NAMES))


def test_sim_launch_starts_simulators_and_no_hardware_driver(tmp_path):
    plan = plan_launch_file("sim", seed=7, operate="false", record=tmp_path / "a.mcap", params_file="own.yaml")
    overrides = get_overrides(plan)
    simulators = {"sim_smarpod", "sim_microscope", "sim_surgeon"}
    assert overrides.keys() == PROBE_NODES | simulators | {"navigation", "viewers", "recorder"}
    assert plan.specs[0].executable == "recorder"
    assert overrides["sim_microscope"] == {"seed": 7}
    assert overrides["sim_surgeon"]["operate"] is False
    assert {tuple(file.name for file in spec.params_files) for spec in plan.specs[1:]} == {("sim.yaml", "own.yaml")}


def test_robot_launch_passes_arguments_and_starts_frame_source_only_for_video():
    plan = plan_launch_file("robot", backend="ecm", tip_mm="[0, 0, 37.4]", image_topic="/scope/image")
    assert get_overrides(plan).keys() == PROBE_NODES | {"smarpod_driver"}
    assert get_overrides(plan)["smarpod_driver"] == {"backend": "ecm", "tip_mm": [0, 0, 37.4]}
    assert plan.remappings["pcle/image_raw"] == "/scope/image"
    plan = plan_launch_file("robot", video="/dev/video0", crop="1, 2, 30, 40")
    assert get_overrides(plan)["frame_source"] == {"video": "/dev/video0", "crop": [1, 2, 30, 40]}


def test_navigation_launch_starts_igtl_tracker_only_for_plus():
    assert get_overrides(plan_launch_file("navigation", case="a.case")).keys() == {"navigation", "viewers"}
    overrides = get_overrides(plan_launch_file("navigation", case="a.case", tracker="plus", pointer="StylusToCamera"))
    assert overrides["igtl_tracker"] == {"pointer": "StylusToCamera"}
    assert overrides["navigation"] == {"case": str(Path("a.case").absolute()), "pointer": "pointer/measured_cp"}


def test_replay_launch_starts_nodes_on_simulated_time_and_no_robot(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    overrides = get_overrides(
        plan_launch_file("replay", bag=ROOT / "test/data/demo.mcap", case=get_shipped_case_path())
    )
    del overrides["bag_player"]
    assert overrides.keys() == {"tilt_estimator", "logbook", "navigation", "viewers"}
    assert all(values["use_sim_time"] for values in overrides.values())


@pytest.mark.parametrize(("name", "values"), [("sim", {"seed": "-1"}), ("robot", {"tip_mm": "far"})])
def test_launch_file_with_invalid_argument_raises(name, values):
    with pytest.raises(PclenavError, match=f"bad_parameter: '{next(iter(values))}'"):
        plan_launch_file(name, **values)
