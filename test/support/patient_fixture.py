"""A simulated patient with a tracked pointer, without ROS. Lengths are millimeters."""

import numpy as np
from scipy.spatial.transform import Rotation

from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.geometry.transforms import invert_transform, make_transform, transform_points
from pclenav_ros.navigation.commands import COMMANDS_THAT_NEED_FIT, execute_command
from pclenav_ros.navigation.config import NavigationConfig
from pclenav_ros.navigation.navigator import Navigator
from pclenav_ros.navigation.status import NavigationStatus
from pclenav_ros.registration.verification import suggest_verification_stroke
from pclenav_ros.sim.patient.pointer_errors import POINTER_ERROR_PRESETS, PointerErrorModel
from pclenav_ros.tracking.sample_validation import TrackerSample

TIP_MM = (-12.0, 3.0, 160.0)
IMAGE_FROM_PATIENT = make_transform(Rotation.from_rotvec([0.4, -1.1, 2.0]), [30, -120, 90])
ANTERIOR = np.array([0.0, -1.0, 0.0])  # in the image frame

_SAMPLE_PERIOD_S = 0.01


class PatientFixture:
    """The head moves by 20 mm and 10 degrees in four seconds, and then back."""

    def __init__(self, case, seed=0, skin="phantom", jitter_mm=0.002):
        self.case = case
        self._jitter_mm = jitter_mm
        self._rng = np.random.default_rng(seed)
        error_model = PointerErrorModel(case.face, POINTER_ERROR_PRESETS[skin], self._rng)
        self.landmarks = error_model.measure_landmarks()
        # The noise is drawn in advance, so that a live run gives the same points whenever its services respond.
        self.strokes = [
            stroke + self._rng.normal(0, 0.1, stroke.shape) for stroke in error_model.trace_pattern("entire_face")
        ]
        self.verification_point = case.skin.find_closest_points(case.landmarks["left_canthus"][None]).positions[0]
        self.verification_stroke = error_model.trace_path(suggest_verification_stroke(case.face))

    def compute_poses(self, tip_mm, time_s, rotation_amplitude_rad=0.2):
        """Return the poses of the pointer's marker and of the reference, for a tip position in the image frame."""
        progress = (1 - np.cos(np.pi * time_s / 4)) / 2
        head_rotation = Rotation.from_rotvec([0, np.radians(10) * progress, 0])
        tracker_from_image = make_transform(head_rotation, [20 * progress, 100, 1500])
        rotation = Rotation.from_rotvec(0.5 + rotation_amplitude_rad * np.sin(time_s * np.array([0.9, 1.3, 0.6])))
        pointer = make_transform(rotation, transform_points(tracker_from_image, tip_mm) - rotation.apply(TIP_MM))
        reference = tracker_from_image @ IMAGE_FROM_PATIENT
        return [pose @ make_transform(None, self._rng.normal(0, self._jitter_mm, 3)) for pose in (pointer, reference)]

    def compute_error_mm(self, image_from_patient, expected=IMAGE_FROM_PATIENT):
        """Return the largest distance between the two registrations at the case's targets."""
        targets_mm = stack_points(self.case.targets)
        moved_targets_mm = transform_points(image_from_patient @ invert_transform(expected), targets_mm)
        return np.linalg.norm(moved_targets_mm - targets_mm, axis=1).max()


class NavigatorFixture(PatientFixture):
    """Adds a Navigator and a simulated clock."""

    def __init__(self, case, seed=0, save=lambda _: None, skin="phantom", jitter_mm=0.002, **parameters):
        super().__init__(case, seed, skin, jitter_mm)
        config = NavigationConfig.parse({"pointer_tip_mm": TIP_MM, "hands_free": False, **parameters})
        self.navigator = Navigator(case, config, save)
        self.procedure = self.navigator.procedure
        self.now_s = 100.0
        self.marker_offsets = {}  # pointer_from_marker of each further tool, which moves with the pointer

    @property
    def status(self):
        return NavigationStatus.from_navigator(self.navigator)

    def move_tip(self, positions_mm, corrupt_poses=lambda *poses: poses, **pose_options):
        """Send the samples for each position, except those that `corrupt_poses` makes None. Return the outputs."""
        outputs = []
        for position_mm in positions_mm:
            self.now_s += _SAMPLE_PERIOD_S
            poses = corrupt_poses(*self.compute_poses(position_mm, self.now_s, **pose_options))
            more_poses = [(tool, poses[0] @ offset) for tool, offset in self.marker_offsets.items()]
            for tool, pose in [*more_poses, *zip(("pointer", "reference"), poses, strict=True)]:
                if pose is not None:
                    sample = TrackerSample(tool, pose, "tracker", round(self.now_s * 1e9))
                    outputs += self.navigator.on_sample(sample, self.now_s)
        return outputs

    def hold_tip(self, position_mm, duration_s=0.4, **options):
        return self.move_tip([position_mm] * round(duration_s / _SAMPLE_PERIOD_S), **options)

    def solve_registration(self):
        self.procedure.solve_registration()
        return self.procedure.solution

    def execute_command(self, command, name=""):
        if command in COMMANDS_THAT_NEED_FIT:
            self.solve_registration()
        return execute_command(self.navigator, command, name, self.now_s)

    def capture_landmarks(self):
        for name, position_mm in self.landmarks.items():
            self.hold_tip(position_mm)
            self.execute_command("capture_landmark", name)

    def trace_strokes(self, *strokes):
        for stroke in strokes:
            self.hold_tip(stroke[0], 0.05)
            self.execute_command("start_trace")
            self.move_tip(stroke)
            self.execute_command("stop_trace")

    def verify_accuracy(self, offset_mm=0):
        self.hold_tip(self.verification_stroke[0] + offset_mm, 0.05)
        self.execute_command("start_check")
        self.move_tip(self.verification_stroke + offset_mm)
        return self.execute_command("stop_check")

    def register_patient(self):
        """Run the whole procedure, and return `image_from_patient`."""
        self.capture_landmarks()
        self.trace_strokes(*self.strokes)
        self.verify_accuracy()
        self.hold_tip(self.verification_point)
        self.execute_command("accept")
        return self.procedure.accepted_registration.image_from_patient
