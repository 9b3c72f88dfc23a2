from functools import partial

import numpy as np
from patient_fixture import ANTERIOR, IMAGE_FROM_PATIENT, NavigatorFixture, PatientFixture

from pclenav_ros.errors import ErrorCode
from pclenav_ros.geometry.polylines import resample_polyline
from pclenav_ros.geometry.transforms import transform_points


def test_live_registration_travel_between_strokes_is_removed(case, registered):
    fixture = NavigatorFixture(case)
    fixture.capture_landmarks()
    strokes = fixture.strokes
    segments = [strokes[0][:1].repeat(50, 0)]
    for stroke, next_stroke in zip(strokes, [*strokes[1:], strokes[0]], strict=True):
        travel_mm = [stroke[-1], stroke[-1] + 60 * ANTERIOR, next_stroke[0] + 60 * ANTERIOR, next_stroke[0]]
        segments += [stroke, resample_polyline(np.array(travel_mm), 1.0)]
    fixture.trace_strokes(np.vstack(segments))
    solution = fixture.solve_registration()
    trace_mm = fixture.procedure.captures.to_capture().trace
    spacings_mm = np.linalg.norm(np.diff(trace_mm, axis=0), axis=1)
    assert spacings_mm.min() >= 2
    assert np.percentile(spacings_mm, 99) < 4
    assert solution.off_surface_count > 0.5 * len(trace_mm)
    closest = case.skin.find_closest_points(transform_points(IMAGE_FROM_PATIENT, solution.trace))
    assert np.abs(closest.signed_distances).max() < 5.5
    expected = registered.procedure.accepted_registration.image_from_patient
    assert fixture.compute_error_mm(solution.registration.image_from_patient, expected) < 0.5


def test_live_registration_trace_below_skin_is_kept_and_rejected(case):
    fixture = NavigatorFixture(case)
    fixture.capture_landmarks()
    fixture.trace_strokes(*fixture.strokes[:3], *(stroke - 12 * ANTERIOR for stroke in fixture.strokes[3:]))
    assert fixture.solve_registration().registration.error.code in (ErrorCode.HEAD_MOVED, ErrorCode.TRACE_OFF_SKIN)


def test_live_registration_random_sample_loss_changes_it_less_than_its_error(case):
    def register_with_loss(seed, loss_fraction):
        fixture = NavigatorFixture(case, seed)
        rng = np.random.default_rng(seed)

        def drop_poses(*poses):
            return [None if rng.random() < loss_fraction else pose for pose in poses]

        fixture.move_tip = partial(fixture.move_tip, corrupt_poses=drop_poses)
        return fixture.register_patient()

    patient = PatientFixture(case)
    pairs = [(register_with_loss(seed, 0), register_with_loss(seed, 0.2)) for seed in range(30)]
    errors_mm = np.array([patient.compute_error_mm(lossless) for lossless, _ in pairs])
    changes_mm = np.array([patient.compute_error_mm(lossy, lossless) for lossless, lossy in pairs])
    print(
        f"changes: median {np.median(changes_mm):.2f} mm, maximum {changes_mm.max():.2f}, "
        f"{(changes_mm > 0.2).sum()} over 0.2; median error {np.median(errors_mm):.2f}"
    )
    assert np.median(changes_mm) < 0.2
    assert changes_mm.max() < np.median(errors_mm)
