import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from live_surgeon import LiveSurgeon, make_navigation_specs
from patient_fixture import TIP_MM
from pclenav.msg import NavigatedTip, Proximity, TargetErrors, Tools
from shapes import make_sphere
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from pclenav_ros.anatomy.structures import PlannedTrajectory, Structure
from pclenav_ros.bringup.node_specs import NodeSpec
from pclenav_ros.formats.case import edit_case
from pclenav_ros.messages.decode import decode_points_mm
from pclenav_ros.paths import get_shipped_case_path
from pclenav_ros.replay.pipeline import replay_recording
from pclenav_ros.ros.qos import LATCHED_QOS

TARGET_MM = np.array([0.0, -20.0, -10.0])


@pytest.mark.slow
def test_navigation_node_with_second_tool_and_edited_plan_publishes_and_replays(launch_nodes, client, case, tmp_path):
    """The drill's marker is the pointer's, and its tip is 30 mm further."""
    drill = {"marker": "drill/measured_cp", "tip_mm": np.add(TIP_MM, [0, 0, 30]).tolist(), "direction": [0.0, 0.0, 1.0]}
    specs = make_navigation_specs(**{f"tools.drill.{name}": value for name, value in drill.items()})
    recorder, *_ = launch_nodes(
        [NodeSpec("recorder", (), {"bag": str(tmp_path / "a.mcap")}), *specs, NodeSpec("viewers", (), {"igtl_port": 0})]
    )
    surgeon = LiveSurgeon(client, case)
    drill_publisher = client.create_publisher(PoseStamped, "drill/measured_cp", 100)
    client.create_subscription(PoseStamped, "pointer/measured_cp", drill_publisher.publish, 100)
    client.wait_until(lambda: surgeon.registrations and drill_publisher.get_subscription_count() == 2)
    surgeon.capture_patient()
    surgeon.accept_registration()

    plan = {
        "targets": {"sella": TARGET_MM},
        "structures": {"tumor": Structure(make_sphere(TARGET_MM, 5, 8))},
        "trajectories": {"approach": PlannedTrajectory(TARGET_MM - [0, 70, 0], np.add(TARGET_MM, [0, 10, 0]))},
    }
    edit_case(get_shipped_case_path(), tmp_path / "edited", **plan)
    assert surgeon.execute_command("update_case", str(tmp_path / "edited")).success
    surgeon.hold_tip(TARGET_MM)
    surgeon.retry_until_success("measure_target", "Sella")
    assert surgeon.execute_command("select_tool", "drill").success
    received = {
        "tips": client.collect_messages(NavigatedTip, "navigation/tip"),
        "pointer_tips": client.collect_messages(NavigatedTip, "navigation/tools/pointer/tip"),
        "proximity": client.collect_messages(Proximity, "navigation/proximity"),
        "tf": client.collect_messages(TFMessage, "/tf"),
        "tool_markers": client.collect_messages(MarkerArray, "navigation/tool_markers"),
        "plan_markers": client.collect_messages(MarkerArray, "navigation/plan_markers", LATCHED_QOS),
        "tools": client.collect_messages(Tools, "navigation/tools", LATCHED_QOS),
        "errors": client.collect_messages(TargetErrors, "navigation/target_errors", LATCHED_QOS),
    }
    client.wait_until(lambda: all(received.values()) and len(received["tips"]) > 100 and len(received["tf"]) > 10)
    client.wait_until(lambda: len(received["plan_markers"][-1].markers) == 3)
    client.wait_until(lambda: {"pointer", "drill"} == {array.markers[0].ns for array in received["tool_markers"]})

    tips_mm = decode_points_mm([received["pointer_tips"][-1].position, received["tips"][-1].position])
    assert np.linalg.norm(tips_mm - TARGET_MM, axis=1) == pytest.approx([0, 30], abs=1.5)
    proximity = {message.tool: message for message in received["proximity"]}
    assert [proximity[tool].warning for tool in ("pointer", "drill")] == [True, False]
    assert proximity["drill"].distances == pytest.approx([0.025], abs=0.0015)
    assert proximity["pointer"].remaining_depths == pytest.approx([0.010], abs=0.0015)
    assert np.isfinite(proximity["drill"].angles[0])
    frames = {item.child_frame_id for message in received["tf"] for item in message.transforms}
    assert frames == {"patient_image", "pointer_tip", "drill_tip"}
    assert received["tools"][-1].selected == "drill"
    assert received["errors"][-1].target_names == ["sella"]
    assert surgeon.registrations[-1].target_names == ["sella"]

    recorder.process.terminate()
    recorder.process.wait()
    result = replay_recording(tmp_path / "a.mcap")
    assert result.first_failure is None
    assert result.comparisons.tips.compared_count > 50
