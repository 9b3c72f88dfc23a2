import numpy as np

from pclenav_ros.control.following.motion_predictor import MotionPredictor

HORIZON_S = 0.2


def compute_position_um(time_s):
    return np.multiply.outer(50 * np.sin(2 * time_s) ** 4 + 4 * np.sin(8 * time_s), [0.2, 0, 1])


def compute_axial_errors_um(predictor, times_s, positions_um, first_count=300):
    """Return the errors of the prediction, and those of holding the last sample."""
    errors_um = []
    for count in range(first_count, len(times_s)):
        predictor.fit_history(times_s[:count], positions_um[:count])
        future_s = times_s[count - 1] + HORIZON_S
        estimates_um = np.array([predictor.predict_position(future_s)[2], positions_um[count - 1, 2]])
        errors_um.append(estimates_um - compute_position_um(future_s)[2])
    return np.transpose(errors_um)


def test_motion_predictor_with_dropped_frames_beats_the_last_sample(rng):
    times_s = np.arange(400) / 12
    times_s = times_s[rng.random(len(times_s)) > 0.05]
    positions_um = compute_position_um(times_s) + rng.normal(0, 1, (len(times_s), 3))
    predicted_um, held_um = compute_axial_errors_um(MotionPredictor(), times_s, positions_um)
    assert predicted_um.std() < held_um.std() / 4


def test_motion_predictor_with_announced_noise_amplifies_it_less(rng):
    times_s = np.arange(330) / 12
    positions_um = compute_position_um(times_s) * [0, 0, 1]
    positions_um[300:, 2] += rng.normal(0, 6, 30)
    default_um, announced_um = (
        compute_axial_errors_um(MotionPredictor(noise_um), times_s, positions_um)[0] for noise_um in (0, 6)
    )
    assert announced_um.std() < 0.7 * default_um.std()
