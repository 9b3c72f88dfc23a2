import numpy as np
import pytest
import torch
from helpers import assert_raises_code
from phantom_skin import compute_distances_mm
from scipy.spatial.transform import Rotation

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.anatomy.surface import Mesh, SkinSurface
from pclenav_ros.errors import ErrorCode
from pclenav_ros.geometry.transforms import fit_rigid_transform, make_transform, transform_points
from pclenav_ros.registration.case import make_default_targets
from pclenav_ros.registration.refinement.general_network import SkinPatches, refine_landmarks
from pclenav_ros.registration.refinement.general_refiner import GeneralRefiner
from pclenav_ros.registration.refinement.landmark_sampling import REGION_RADIUS_MM, LandmarkSampler
from pclenav_ros.registration.refinement.refiner import Refiner
from pclenav_ros.sim.patient.head import make_random_face
from pclenav_ros.training.general_refinement import train_general_refiner
from pclenav_ros.training.refinement import REFINER_PRESETS, evaluate_refiner
from pclenav_ros.training.refinement_network import RefinementNetwork, compute_refinement_loss
from pclenav_ros.weights import export_weights, import_weights


def test_sample_landmarks_labels_map_inputs_onto_skin_near_landmarks(case, rng):
    landmarks = stack_points(case.landmarks)
    dataset = LandmarkSampler(case.skin, landmarks, rng).sample_landmarks(300, rng)
    assert np.allclose(fit_rigid_transform(dataset.fitted, landmarks), np.eye(4), atol=1e-6)
    positions = np.array(
        [transform_points(*pair) for pair in zip(dataset.true_from_fitted, dataset.fitted, strict=True)]
    )
    assert compute_distances_mm(case.skin, positions.reshape(-1, 3)).mean() < 1
    assert 0.9 * REGION_RADIUS_MM < np.linalg.norm(positions - landmarks, axis=2).max() < 1.1 * REGION_RADIUS_MM


def test_patient_refiner_on_simulated_landmarks_reduces_tre_by_20_percent(case, rng):
    dataset = LandmarkSampler(case.skin, stack_points(case.landmarks), rng).sample_landmarks(1000, rng)
    metrics = evaluate_refiner(case.refiner, dataset, stack_points(case.targets))
    assert metrics.network_mm < 0.8 * metrics.svd_mm


def sample_landmark_sets(face, rng, count=500):
    return LandmarkSampler(face.skin, stack_points(face.landmarks), rng, candidate_count=2000).sample_landmarks(
        count, rng
    )


def test_shipped_refiner_on_unseen_rotated_face_reduces_tre_by_20_percent(rng):
    face = make_random_face(rng)
    pose = make_transform(Rotation.from_rotvec([2.0, -0.7, 1.1]), [300, -40, 900])
    skin = SkinSurface(Mesh(transform_points(pose, face.skin.mesh.vertices), face.skin.mesh.triangles))
    face = FaceModel(skin, {name: transform_points(pose, position) for name, position in face.landmarks.items()})
    refiner = GeneralRefiner.from_landmarks(skin, stack_points(face.landmarks))
    metrics = evaluate_refiner(refiner, sample_landmark_sets(face, rng), stack_points(make_default_targets(face)))
    assert metrics.network_mm < 0.8 * metrics.svd_mm


def test_shipped_refiner_in_numpy_equals_its_training_definition(case, rng):
    refiner = case.general_refiner
    fitted = sample_landmark_sets(case.face, rng, 8).fitted
    weights = {name: torch.tensor(array) for name, array in refiner.weights.items()}
    patches = SkinPatches(*map(torch.tensor, refiner.patches))
    rotations, translations = refine_landmarks(torch, weights, patches, torch.tensor(fitted))[-1]
    corrections = refiner.predict_corrections(fitted)
    assert np.allclose(corrections[:, :3, :3], rotations)
    assert np.allclose(corrections[:, :3, 3], translations[:, 0])


def test_train_general_refiner_briefly_gives_weights_that_reduce_tre(case, rng):
    refiner = GeneralRefiner(train_general_refiner(face_count=4, step_count=10, seed=0), case.general_refiner.patches)
    metrics = evaluate_refiner(refiner, sample_landmark_sets(case.face, rng), stack_points(case.targets))
    assert np.abs(refiner.weights["output.weight"]).max() > 0
    assert metrics.network_mm < metrics.svd_mm


@pytest.mark.parametrize("preset_name", REFINER_PRESETS)
def test_network_of_each_preset_has_all_gradients_and_same_output_in_numpy(preset_name):
    torch.manual_seed(0)
    architecture = REFINER_PRESETS[preset_name].architecture
    network = RefinementNetwork(architecture)
    torch.nn.init.normal_(network.output.weight, std=0.1)
    source = torch.randn(6, 4, 3)
    reference = torch.randn(12, 3)
    estimates = network(source, reference)
    assert len(estimates) == architecture.passes

    compute_refinement_loss(estimates, source, torch.eye(4).expand(6, 4, 4)).backward()
    assert [name for name, parameter in network.named_parameters() if not parameter.grad.abs().sum() > 0] == []

    weights = export_weights(network)
    import_weights(network, weights)
    expected_rotation, expected_translation = (part.detach().numpy() for part in network(source, reference)[-1])
    corrections = Refiner(architecture, weights, np.eye(4), reference.numpy()).predict_corrections(source.numpy())
    assert np.abs(expected_translation).max() > 1e-3
    assert np.allclose(corrections[:, :3, :3], expected_rotation, atol=1e-5)
    assert np.allclose(corrections[:, :3, 3], expected_translation, atol=1e-5)


@pytest.mark.parametrize("change", [{"fusion": (48,)}, {"regression": (128, 64, 32)}])
def test_refiner_from_arrays_of_other_architecture_raises_model_mismatch(case, change):
    with assert_raises_code(ErrorCode.MODEL_MISMATCH):
        Refiner.from_arrays(case.refiner.architecture.model_dump() | change, case.refiner.to_arrays())
