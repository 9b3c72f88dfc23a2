import pytest

from pclenav_ros.bringup.node_specs import NodeSpec


@pytest.mark.parametrize(
    ("executable", "overrides", "expected_text"),
    [
        ("tilt_estimator", {"model": "missing.safetensors"}, "file_missing"),
        ("tilt_estimator", {"modle": "a"}, "did you mean 'model'"),
        ("pivot_controller", {"deadband_deg": 9.0}, "less than or equal to 1.5"),
        ("smarpod_driver", {}, "'tip_mm' has no default"),
        ("smarpod_driver", {"tip_mm": [0, 0, 30], "probe_axis": [0, 0, 1]}, "'backend' has no default"),
        ("frame_source", {"video": "missing.avi"}, "file_missing"),
        ("sim_smarpod", {"speed_mm_s": 50.0}, "less than or equal to 5"),
        ("navigation", {"case": "missing.case"}, "file_missing"),
    ],
)
def test_node_with_invalid_parameter_exits_with_one_message(launch_nodes, executable, overrides, expected_text):
    (node,) = launch_nodes([NodeSpec(executable, (), overrides)])
    assert node.process.wait(60) == 2
    (line,) = node.log_path.read_text().splitlines()
    assert expected_text in line
