"""The last validation before the hardware: limits on each command, and on the stage's response, during one arming."""

import math
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from pclenav_ros.config import Config
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, compute_rotation_angle, transform_points
from pclenav_ros.robot.probe_geometry import ProbeTip
from pclenav_ros.timestamps import check_timestamp_age

FIRST_COMMAND_TIMEOUT_S = 2.0  # from arming; the stage does not move meanwhile
_POSITION_TOLERANCE_M = 2e-6
_ROTATION_TOLERANCE_RAD = math.radians(0.003)
_MAX_CLOCK_SKEW_S = 0.002
_BURST_STEPS = 2  # capacity of the rate limiter's token bucket, since a network delivers messages in bursts
_MAX_FOLLOWING_ERROR_STEPS = 1.5
_USABLE_LIMIT_FRACTION = 0.98


class SafetyConfig(Config):
    silence_s: float = Field(0.25, ge=0.05, le=0.5, description="Maximum age of a command, and watchdog timeout.")
    max_step_deg: float = Field(0.25, ge=0.02, le=0.5, description="Maximum rotation in one command.")
    max_step_um: float = Field(50.0, ge=20, le=100, description="Maximum tip displacement in one command.")
    max_turn_deg_s: float = Field(6.0, ge=0.1, le=12, description="Maximum angular speed.")
    max_tip_mm_s: float = Field(1.0, ge=0.02, le=3, description="Maximum speed of the tip.")
    max_turn_deg: float = Field(12.0, ge=0.1, le=20, description="Maximum rotation since arming.")
    max_excursion_um: float = Field(500.0, ge=50, le=10_000, description="Maximum tip displacement since arming.")
    max_depth_um: float = Field(100.0, ge=5, le=2000, description="Net approach over all armings, until reset_depth.")
    move_timeout_s: float = Field(1.0, ge=0.1, le=10, description="Maximum time for the stage to complete one step.")


@dataclass(frozen=True)
class PoseCommand:
    pose: Array  # base_from_platform, in meters
    frame_id: str
    stamp_s: float
    publisher_ids: frozenset[bytes]  # of every publisher that could have sent the command


def is_at_setpoint(measured_pose: Array, setpoint: Array) -> bool:
    if not np.linalg.norm(measured_pose[:3, 3] - setpoint[:3, 3]) <= _POSITION_TOLERANCE_M:
        return False
    return compute_rotation_angle(measured_pose, setpoint) <= _ROTATION_TOLERANCE_RAD


class WorkspaceLimits:
    """The poses allowed during one arming. `used_depth_um` is the net approach before `arming_pose`.

    Positions and directions are in the base frame.
    """

    def __init__(self, probe: ProbeTip, limits: SafetyConfig, arming_pose: Array, used_depth_um: float = 0.0) -> None:
        self.probe = probe
        self.limits = limits
        self.arming_pose = arming_pose
        self.used_depth_um = used_depth_um
        self._tip_on_platform_m = probe.tip_m
        self.arming_tip_m = self.locate_tip(arming_pose)
        self.forward = arming_pose[:3, :3] @ probe.forward  # the probe axis at arming

    def locate_tip(self, pose: Array) -> Array:
        return transform_points(pose, self._tip_on_platform_m)

    def compute_depth_um(self, tip_m: Array) -> float:
        """Return the net approach at the tip position `tip_m`, including `used_depth_um`."""
        return self.used_depth_um + float((tip_m - self.arming_tip_m) @ self.forward * 1e6)

    def compute_remaining_depth_um(self, pose: Array) -> float:
        """Return how far a client may still approach from `pose`, with a margin to the limit."""
        depth_limit_um = max(_USABLE_LIMIT_FRACTION * self.limits.max_depth_um, self.used_depth_um)
        return depth_limit_um - self.compute_depth_um(self.locate_tip(pose))

    def compute_remaining_travel_um(self, tip_m: Array, direction: Array) -> float:
        """Return how far the tip may move from `tip_m` along the unit `direction`, with a margin to the limit."""
        offset_um = (tip_m - self.arming_tip_m) * 1e6
        along_um = float(offset_um @ direction)
        squared_um2 = along_um**2 + (_USABLE_LIMIT_FRACTION * self.limits.max_excursion_um) ** 2 - offset_um @ offset_um
        return max(0.0, math.sqrt(max(0.0, squared_um2)) - along_um)

    def check_rotation(self, pose: Array) -> None:
        angle_deg = math.degrees(compute_rotation_angle(self.arming_pose, pose))
        _check_limit(self.limits, "max_turn_deg", angle_deg)

    def check_excursion(self, tip_m: Array) -> None:
        _check_limit(self.limits, "max_excursion_um", float(np.linalg.norm(tip_m - self.arming_tip_m) * 1e6))

    def check_depth(self, tip_m: Array) -> None:
        _check_limit(self.limits, "max_depth_um", self.compute_depth_um(tip_m))


class SafetyMonitor:
    """Raises PclenavError at any violation. `now_s` is on the clock of the stamps, and `steady_s` is monotonic.

    The fault-injection test disables each method whose name begins with `check_` or `_check_`.
    """

    def __init__(self, workspace: WorkspaceLimits, frame_id: str, now_s: float, steady_s: float) -> None:
        self.workspace = workspace
        self._limits = workspace.limits
        self._frame_id = frame_id
        self._publisher_ids: frozenset[bytes] = frozenset()
        # These arrays hold [degrees, micrometers].
        self._max_step = np.array([self._limits.max_step_deg, self._limits.max_step_um])
        self._max_speed = np.array([self._limits.max_turn_deg_s, self._limits.max_tip_mm_s * 1000])
        self._tokens = _BURST_STEPS * self._max_step
        self._token_update_s = steady_s
        self.reset_watchdog(workspace.arming_pose, now_s, steady_s)

    def reset_watchdog(self, pose: Array, now_s: float, steady_s: float) -> None:
        """Expect a first command, with the stage stationary at `pose`, as after arming or a pause."""
        self._setpoint = pose
        self._arming_stamp_s = now_s
        self._last_stamp_s = -math.inf
        self._deadline_s = steady_s + FIRST_COMMAND_TIMEOUT_S
        self._record_progress(pose, steady_s)

    def predates_arming(self, command: PoseCommand) -> bool:
        """Return whether `command` was in transit at arming, and so is dropped without a fault.

        After the first accepted command, an old stamp is a fault.
        """
        return self._last_stamp_s == -math.inf and command.stamp_s < self._arming_stamp_s

    def validate_command(self, command: PoseCommand, measured_pose: Array, now_s: float, steady_s: float) -> bool:
        """Accept `command`, and return whether it is a new setpoint. A repeated one only renews the watchdog."""
        self.check_watchdog(steady_s)
        self._check_single_publisher(command)
        self._check_stamp_age(command, now_s)
        self._check_stamp_order(command)
        self._check_frame_id(command)
        self._check_pose_finite(command)
        self._last_stamp_s = command.stamp_s
        self._deadline_s = steady_s + self._limits.silence_s
        if np.allclose(command.pose, self._setpoint, rtol=0, atol=1e-10):
            return False
        tip_m = self.workspace.locate_tip(command.pose)
        self._check_step_size(command.pose, measured_pose)
        self._check_speed(command.pose, steady_s)
        self.workspace.check_rotation(command.pose)
        self.workspace.check_excursion(tip_m)
        self.workspace.check_depth(tip_m)
        self._setpoint = command.pose
        self._has_setpoint_since_progress = True
        return True

    def validate_feedback(self, measured_pose: Array, steady_s: float) -> None:
        """Validate the stage's response. Call it with every measured pose."""
        self.check_watchdog(steady_s)
        self._check_following_error(measured_pose)
        self._check_move_timeout(measured_pose, steady_s)

    def check_watchdog(self, steady_s: float) -> None:
        if steady_s > self._deadline_s:
            timeout_s = FIRST_COMMAND_TIMEOUT_S if self._last_stamp_s == -math.inf else self._limits.silence_s
            raise PclenavError(
                ErrorCode.COMMAND_SILENT,
                f"No command arrived on servo_cp for {timeout_s:g} s; "
                "check that the controller runs and repeats its setpoint.",
            )

    def _check_single_publisher(self, command: PoseCommand) -> None:
        self._publisher_ids |= command.publisher_ids
        if len(self._publisher_ids) > 1:
            raise PclenavError(
                ErrorCode.SECOND_COMMANDER,
                f"servo_cp has had {len(self._publisher_ids)} publishers since arming (maximum 1); stop the others. "
                "A killed publisher still counts for about 20 s.",
            )

    def _check_stamp_age(self, command: PoseCommand, now_s: float) -> None:
        check_timestamp_age("command", command.stamp_s, now_s, self._limits.silence_s, _MAX_CLOCK_SKEW_S)

    def _check_stamp_order(self, command: PoseCommand) -> None:
        if not command.stamp_s > self._last_stamp_s:
            raise PclenavError(
                ErrorCode.STAMP_ORDER,
                f"The command's stamp is {self._last_stamp_s - command.stamp_s:.3f} s before the previous one, and "
                "must be after it; stamp each command when it is sent.",
            )

    def _check_frame_id(self, command: PoseCommand) -> None:
        if command.frame_id != self._frame_id:
            raise PclenavError(
                ErrorCode.WRONG_FRAME, f"The command's frame_id is {command.frame_id!r}; use {self._frame_id!r}."
            )

    def _check_pose_finite(self, command: PoseCommand) -> None:
        if not np.isfinite(command.pose).all():
            raise PclenavError(
                ErrorCode.BAD_POSE, "The command's pose is not finite, or its quaternion is not of unit length."
            )

    def _check_step_size(self, pose: Array, measured_pose: Array) -> None:
        """Limit the step from both ends of the move in progress, and so from every pose between them."""
        rotation_deg, displacement_um = np.maximum(
            self._compute_pose_distance(pose, measured_pose), self._compute_pose_distance(pose, self._setpoint)
        )
        _check_limit(self._limits, "max_step_deg", rotation_deg)
        _check_limit(self._limits, "max_step_um", displacement_um)

    def _check_speed(self, pose: Array, steady_s: float) -> None:
        refill = self._max_speed * (steady_s - self._token_update_s)
        available_tokens = np.minimum(self._tokens + refill, _BURST_STEPS * self._max_step)
        self._tokens = available_tokens - self._compute_pose_distance(pose, self._setpoint)
        self._token_update_s = steady_s
        if self._tokens.min() < 0:
            raise PclenavError(
                ErrorCode.SPEED_LIMIT,
                f"The commands exceed max_turn_deg_s ({self._limits.max_turn_deg_s:g}) or max_tip_mm_s "
                f"({self._limits.max_tip_mm_s:g}) by more than {_BURST_STEPS} steps; send them more slowly.",
            )

    def _check_following_error(self, measured_pose: Array) -> None:
        following_error = self._compute_pose_distance(measured_pose, self._setpoint)
        if not np.all(following_error <= _MAX_FOLLOWING_ERROR_STEPS * self._max_step):
            raise self._make_move_error(measured_pose, f"(maximum {_MAX_FOLLOWING_ERROR_STEPS} steps)")

    def _check_move_timeout(self, measured_pose: Array, steady_s: float) -> None:
        """Require arrival, or motion after a new setpoint, since a stage that follows a stream never arrives."""
        is_following = self._has_setpoint_since_progress and not is_at_setpoint(measured_pose, self._progress_pose)
        if is_following or is_at_setpoint(measured_pose, self._setpoint):
            self._record_progress(measured_pose, steady_s)
        elif steady_s - self._progress_s > self._limits.move_timeout_s:
            raise self._make_move_error(measured_pose, f"after {self._limits.move_timeout_s:g} s (move_timeout_s)")

    def _record_progress(self, pose: Array, steady_s: float) -> None:
        self._progress_pose = pose
        self._progress_s = steady_s
        self._has_setpoint_since_progress = False

    def _make_move_error(self, measured_pose: Array, limit_text: str) -> PclenavError:
        rotation_deg, displacement_um = self._compute_pose_distance(measured_pose, self._setpoint)
        return PclenavError(
            ErrorCode.MOVE_FAILED,
            f"The stage is {rotation_deg:.3f} degrees and {displacement_um:.0f} um from its setpoint {limit_text}; "
            "check that nothing blocks it, that no hand control is active, and that speed_mm_s is high enough.",
        )

    def _compute_pose_distance(self, pose_a: Array, pose_b: Array) -> Array:
        """Return [rotation angle in degrees, tip displacement in micrometers] between two platform poses."""
        displacement_m = math.dist(self.workspace.locate_tip(pose_a), self.workspace.locate_tip(pose_b))
        return np.array([math.degrees(compute_rotation_angle(pose_a, pose_b)), displacement_m * 1e6])


# For each parameter: the error code, the limited quantity and the remedy.
_LIMIT_ERRORS = {
    "max_step_deg": (ErrorCode.STEP_LIMIT, "rotation in one command", "send smaller steps"),
    "max_step_um": (ErrorCode.STEP_LIMIT, "tip displacement in one command", "send smaller steps"),
    "max_turn_deg": (ErrorCode.TILT_LIMIT, "rotation since arming", "mount the probe closer to perpendicular"),
    "max_excursion_um": (
        ErrorCode.EXCURSION_LIMIT,
        "tip displacement since arming",
        "arm closer to the goal, or raise the limit",
    ),
    "max_depth_um": (
        ErrorCode.DEPTH_LIMIT,
        "net approach toward the tissue",
        "check that the probe is clear of the tissue, then call smarpod/reset_depth",
    ),
}


def _check_limit(limits: SafetyConfig, parameter_name: str, value: float) -> None:
    limit = getattr(limits, parameter_name)
    if value > limit + 1e-6:
        code, quantity, remedy = _LIMIT_ERRORS[parameter_name]
        raise PclenavError(code, f"The {quantity} would be {value:.4g} ({parameter_name} is {limit:g}); {remedy}.")
