from contextlib import closing

import numpy as np
import pytest
from bags import DEMO_BAG, find_registration_index, list_differing_topics, read_demo_records, write_demo_records
from helpers import assert_raises_code

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.tilt_model import write_tilt_model
from pclenav_ros.geometry.transforms import make_transform
from pclenav_ros.messages.bag_reader import BagReader
from pclenav_ros.messages.bag_writer import BagWriter
from pclenav_ros.messages.encode import MessageFactory
from pclenav_ros.paths import get_shipped_case_path
from pclenav_ros.replay.pipeline import replay_recording
from pclenav_ros.sim.probe.datasets import generate_site_images


def test_replay_with_changed_model_and_tip_reports_their_outputs(tmp_path, model):
    calibration = model.calibration.model_copy(update={"tilt_scale": 1.03 * model.calibration.tilt_scale})
    write_tilt_model(tmp_path / "model", model.network, calibration, {}, next(generate_site_images(0, 0, 1))[0], False)
    (tmp_path / "a.yaml").write_text("navigation:\n  ros__parameters:\n    pointer_tip_mm: [-12.0, 0.0, 160.6]\n")
    result = replay_recording(DEMO_BAG, [tmp_path / "a.yaml"], model=tmp_path / "model")
    assert list_differing_topics(result) == ["pcle/tilt", "navigation/registration", "navigation/tip"]


@pytest.mark.parametrize(
    ("missing_topic", "expected_topics"),
    [
        ("/pclenav/journal", ["smarpod/servo_cp", "navigation/registration", "navigation/tip"]),
        ("/pcle/image_raw/compressed", ["pcle/tilt", "smarpod/servo_cp"]),
        ("/smarpod/measured_cp", ["smarpod/servo_cp"]),
        ("/reference/measured_cp", ["navigation/registration", "navigation/tip"]),
    ],
)
def test_replay_without_an_input_topic_reports_its_outputs(tmp_path, missing_topic, expected_topics):
    bag_path = write_demo_records(tmp_path / "a.mcap", read_demo_records(missing_topic))
    assert list_differing_topics(replay_recording(bag_path)) == expected_topics


def test_replay_of_truncated_bag_compares_its_complete_part(tmp_path):
    data = DEMO_BAG.read_bytes()
    (tmp_path / "truncated_0.mcap").write_bytes(data[: len(data) // 2])
    result = replay_recording(tmp_path)
    assert BagReader(tmp_path).is_truncated
    assert result.comparisons.commands.compared_count > 50
    assert list_differing_topics(result) == []


@pytest.mark.parametrize(
    ("predicate", "offset"),
    [
        (lambda message: message.tracing, 40),
        (lambda message: message.tracing, 800),
        (lambda message: message.strokes and not message.tracing, 1),
        (lambda message: len(message.landmark_names) == 3, 0),
    ],
    ids=["early in a stroke", "in mid-stroke", "at the end of a stroke", "before a landmark is published"],
)
def test_replay_of_bag_ending_at_any_time_has_no_difference(tmp_path, predicate, offset):
    records = read_demo_records(("/pcle/", "/smarpod/"))
    end_index = find_registration_index(records, predicate) + offset
    result = replay_recording(write_demo_records(tmp_path / "a.mcap", records[:end_index]))
    assert list_differing_topics(result) == []
    assert result.comparisons.registrations.compared_count > 0


def test_replay_at_trace_point_limit_warns_and_continues(tmp_path, monkeypatch):
    monkeypatch.setattr("pclenav_ros.navigation.capture_editor.MAX_TRACE_POINTS", 10)
    result = replay_recording(write_demo_records(tmp_path / "a.mcap", read_demo_records(("/pcle/", "/smarpod/"))))
    procedure = result.navigation.navigator.procedure
    assert sum("limit of 10 points" in warning for warning in result.warnings) == 1
    assert 0 < procedure.captures.point_count <= 10
    assert not procedure.is_tracing


def replay_tf_bag(directory, frame_parameters):
    """Replay a bag that has the tf frames stylus and head."""
    with closing(BagWriter(directory / "a.mcap")) as bag:
        make_message = bag.types.make_message
        factory = MessageFactory(make_message)
        header = factory.make_header("camera", 10**9)
        transform = factory.make_transform(make_transform(translation=np.array([0.1, 0.0, 1.0])))
        transforms = [
            make_message("geometry_msgs/msg/TransformStamped", header=header, child_frame_id=frame, transform=transform)
            for frame in ("stylus", "head")
        ]
        bag.write("/tf", make_message("tf2_msgs/msg/TFMessage", transforms=transforms), 10**9)
    (directory / "lab.yaml").write_text(f"navigation: {{ros__parameters: {{source: tf, {frame_parameters}}}}}")
    return replay_recording(directory / "a.mcap", [directory / "lab.yaml"], case=get_shipped_case_path())


def test_replay_without_reference_frame_is_rejected(tmp_path):
    with assert_raises_code(ErrorCode.WRONG_FRAME, r"frame 'haed' \(reference\) never appeared.*camera, head, stylus"):
        replay_tf_bag(tmp_path, "pointer: stylus, reference: haed")


def test_replay_without_probe_frame_warns(tmp_path):
    (warning,) = replay_tf_bag(tmp_path, "pointer: /stylus, reference: head, probe: scope").warnings
    assert "frame 'scope' (probe) never appeared" in warning


def test_replay_with_params_file_for_no_node_is_rejected(tmp_path):
    (tmp_path / "a.yaml").write_text("pivot_controler:\n  ros__parameters:\n    working_gap_um: 30.0\n")
    with assert_raises_code(ErrorCode.BAD_PARAMETER, "sets no parameter"):
        replay_recording(DEMO_BAG, [tmp_path / "a.yaml"])
