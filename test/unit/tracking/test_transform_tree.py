import numpy as np
from scipy.spatial.transform import Rotation

from pclenav_ros.geometry.transforms import invert_transform, make_transform
from pclenav_ros.tracking.config import SampleValidationConfig
from pclenav_ros.tracking.sample_validation import SampleValidator
from pclenav_ros.tracking.transform_tree import TransformEdge, TransformTree

POSE = make_transform(Rotation.from_rotvec([0.1, 0.2, 0.3]), [10, 20, 1000])


def test_transform_tree_with_static_edges_composes_them_and_keeps_identity_sentinel():
    tree = TransformTree({"pointer": "shaft", "reference": "head"}, SampleValidationConfig())
    tree.add_edges({"shaft": TransformEdge("marker", POSE, None), "camera": TransformEdge("world", POSE, None)})
    pointer, reference = tree.add_edges(
        {"marker": TransformEdge("camera", POSE, 5), "head": TransformEdge("camera", invert_transform(POSE), 5)}
    )
    assert np.allclose(pointer.pose, POSE @ POSE)
    assert (pointer.frame_id, reference.frame_id) == ("camera", "camera")
    assert np.array_equal(tree.add_edges({"marker": TransformEdge("camera", np.eye(4), 6)})[0].pose, np.eye(4))
    assert tree.add_edges({"marker": TransformEdge("head", POSE, 7)})[0].in_reference_frame
    assert tree.add_edges({"other": TransformEdge("camera", POSE, 8)}) == []


def test_transform_tree_frozen_edge_beside_moving_edge_gives_nan_pose():
    tree = TransformTree({"pointer": "marker", "reference": "head"}, SampleValidationConfig())
    poses = []
    for stamp_ns in (1, 2):
        moving_edge = TransformEdge("camera", make_transform(None, [stamp_ns, 0, 0]), stamp_ns)
        poses.append(tree.add_edges({"camera": TransformEdge("head", POSE, stamp_ns), "marker": moving_edge})[0].pose)
    assert np.isfinite(poses[0]).all()
    assert np.isnan(poses[1]).all()


def test_transform_tree_duplicates_with_recomputed_stamps_are_not_lost():
    tree = TransformTree({"pointer": "marker"}, SampleValidationConfig())
    validator = SampleValidator("pointer", SampleValidationConfig())
    accepted_count = 0
    for index in range(1, 11):
        pose = make_transform(translation=[index, 0, 0])
        for offset_ns in (0, 37_000, -21_000, 900_000):
            stamp_ns = index * 50_000_000 + offset_ns
            edges = {"camera": TransformEdge("room", pose, stamp_ns), "marker": TransformEdge("camera", pose, stamp_ns)}
            (sample,) = tree.add_edges(edges)
            accepted_count += validator.validate_sample(sample, sample.stamp_s) is not None
    assert accepted_count == 10
    assert validator.lost_count == 0
