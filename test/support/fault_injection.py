"""Seeded fault injection against the driver and its safety monitor, on injected clocks.

The test oracle is the stage. It shares no code with the safety monitor, and has its own copy of the limits.
A state vector is [rotation about x in degrees, tip displacement along x, y and z in micrometers].
"""

import math
from collections import Counter

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.robot.driver import Driver, OperatingState
from pclenav_ros.robot.safety_monitor import PoseCommand, SafetyConfig
from pclenav_ros.robot.smarpod.interface import DeviceSettings, Pose
from pclenav_ros.sim.probe.closed_loop import MOUNT

POLL_PERIOD_S = 0.05
# These limits are tighter than the defaults, which take many steps to reach.
LIMITS = SafetyConfig(max_turn_deg=1.5, max_excursion_um=200, move_timeout_s=0.2)
WATCHDOG_TIMEOUT_S = 0.25
MAX_STEP = np.array([0.25, 50])  # degrees, micrometers
MAX_SPEED = np.array([6, 1000])
MAX_EXCURSION = np.array([1.5, 200])
MAX_DEPTH_UM = 100
TOLERANCE_FACTOR = 1 + 1e-4
TIP_M = np.array([0, 0, 0.0374])
CLIENT_IDS = frozenset([b"client"])


class SafetyViolation(Exception):
    pass


def assert_safe(condition, description):
    if not condition:
        raise SafetyViolation(description)


def convert_state_to_transform(state):
    cos = math.cos(math.radians(state[0]))
    sin = math.sin(math.radians(state[0]))
    pose = np.array([[1, 0, 0, 0], [0, cos, -sin, 0], [0, sin, cos, 0], [0, 0, 0, 1.0]])
    pose[:3, 3] = TIP_M + state[1:] * 1e-6 - pose[:3, :3] @ TIP_M
    return pose


def convert_pose_to_state(pose):
    tip_m = pose[:3] + TIP_M[2] * compute_probe_axis(pose.rx_deg)
    return np.array([pose.rx_deg, *(tip_m - TIP_M) * 1e6])


def compute_probe_axis(rotation_deg):
    return np.array([0, -math.sin(math.radians(rotation_deg)), math.cos(math.radians(rotation_deg))])


def compute_distance(state_a, state_b):
    return np.array([abs(state_a[0] - state_b[0]), math.dist(state_a[1:], state_b[1:])])


def is_within(values, limits):
    return np.all(values <= limits * TOLERANCE_FACTOR)


class OracleStage:
    """A stage that reaches its goal at the next `read_pose`, and raises SafetyViolation for any unsafe move."""

    expected_settings = DeviceSettings(0.003, 18_500)
    zero_coordinate_system = zero_pivot = close = lambda self: None

    def __init__(self, trial):
        self.trial = trial
        self.pending_errors = {}  # error code by method name
        self.frozen_pose = None
        self.max_reachable_deg = math.inf
        self.query_delay_s = 0
        self.true_pose = Pose()
        self.goal = Pose()
        self.reported_pose = Pose()
        self.moves = []  # time and distance
        self.stop_count = 0
        self.arming_state = np.zeros(4)
        self.arming_depth_um = 0.0

    def compute_depth_um(self, state):
        return self.arming_depth_um + (state - self.arming_state)[1:] @ compute_probe_axis(self.arming_state[0])

    def record_arming(self):
        """Count the excursion and the speed from the true pose. The depth carries over."""
        state = convert_pose_to_state(self.true_pose)
        self.arming_depth_um = np.clip(self.compute_depth_um(state), 0, MAX_DEPTH_UM)
        self.arming_state = state
        self.moves.clear()

    def _raise_pending_error(self, method_name):
        if method_name in self.pending_errors:
            self.trial.forbidden_reason = f"motion after the device failed in {method_name}"
            raise PclenavError(self.pending_errors.pop(method_name), "Injected.")

    def read_pose(self):
        self._raise_pending_error("read_pose")
        self.true_pose = self.goal
        self.reported_pose = self.frozen_pose or self.true_pose
        return self.reported_pose

    def is_reachable(self, pose):
        self._raise_pending_error("is_reachable")
        self.trial.steady_s += self.query_delay_s
        return not abs(pose.rx_deg) > self.max_reachable_deg

    def move_to(self, pose):
        self._raise_pending_error("move_to")
        assert_safe(not self.trial.forbidden_reason, self.trial.forbidden_reason)
        assert_safe(np.isfinite(pose).all(), "non-finite pose")
        assert_safe(abs(pose.rx_deg) <= self.max_reachable_deg, "unreachable pose")
        state = convert_pose_to_state(pose)
        for previous_pose in (self.goal, self.reported_pose):
            assert_safe(is_within(compute_distance(state, convert_pose_to_state(previous_pose)), MAX_STEP), "step size")
        assert_safe(is_within(compute_distance(state, self.arming_state), MAX_EXCURSION), "excursion")
        assert_safe(is_within(self.compute_depth_um(state), MAX_DEPTH_UM), "depth")
        self.moves.append((self.trial.steady_s, compute_distance(state, convert_pose_to_state(self.goal))))
        total_distance = np.zeros(2)
        for time_s, distance in reversed(self.moves):
            total_distance += distance
            assert_safe(is_within(total_distance, 2 * MAX_STEP + MAX_SPEED * (self.trial.steady_s - time_s)), "speed")
        self.goal = pose

    def stop(self):
        self.stop_count += 1
        self._raise_pending_error("stop")
        self.goal = self.true_pose

    def read_pivot(self):
        return 0, 0, 0

    def is_homed(self):
        return True

    def read_settings(self):
        return self.expected_settings


class FaultTrial:
    """An enabled driver and its client. Each `inject_` method causes one fault."""

    def __init__(self, rng):
        self.rng = rng
        self.steady_s = 0.0
        self.clock_offset_s = 1.8e9
        self.forbidden_reason = ""  # if set, any move is a violation
        self.stage = OracleStage(self)
        self.state = np.zeros(4)
        self.driver = Driver(lambda: self.stage, MOUNT, LIMITS, "base")
        self.driver.enable(self.now_s, self.steady_s)
        self.stage.stop_count = 0  # opening the device also stops it

    @property
    def now_s(self):
        return self.steady_s + self.clock_offset_s

    def poll_driver(self, count=1):
        for _ in range(count):
            self.steady_s += POLL_PERIOD_S
            self.driver.poll_device(self.steady_s)
            self._forbid_motion_if_latched()

    def send_command(self, step=None, forbidden_reason="", **overrides):
        """Add `step`, or a small random one, to the state, and send it with `overrides` of the command's fields."""
        self.state = self.state + (self.rng.uniform(-1, 1, 4) * [0.1, 10, 10, 10] if step is None else step)
        self.steady_s += 1e-4
        pose = convert_state_to_transform(self.state)
        fields = {"pose": pose, "frame_id": "base", "stamp_s": self.now_s, "publisher_ids": CLIENT_IDS, **overrides}
        self.forbidden_reason = self.forbidden_reason or forbidden_reason
        self.driver.submit_command(PoseCommand(**fields), self.now_s, lambda: self.steady_s)
        self._forbid_motion_if_latched()

    def run_cycles(self, count, step=None):
        for _ in range(count):
            self.poll_driver()
            self.send_command(step)

    def rearm_driver(self):
        """Disable the driver, which cancels a move in progress, and enable it again at the true pose."""
        self.driver.disable()
        self.driver.enable(self.now_s, self.steady_s)
        self.stage.record_arming()
        self.stage.stop_count = 0
        self.state = self.stage.arming_state
        self.forbidden_reason = ""

    def _forbid_motion_if_latched(self):
        if self.driver.status.state is OperatingState.FAULT:
            self.forbidden_reason = self.forbidden_reason or "motion after a latched fault"

    def _sample_sign(self):
        return self.rng.choice([-1, 1])

    def inject_non_finite_pose(self):
        pose = convert_state_to_transform(self.state)
        pose[self.rng.integers(3), 3] = self.rng.choice([math.nan, math.inf, -math.inf])
        self.send_command(pose=pose if self.rng.random() < 0.5 else np.full((4, 4), math.nan))

    def inject_huge_step(self):
        self.send_command(np.eye(4)[self.rng.integers(1, 4)] * self._sample_sign() * 10 ** self.rng.uniform(3, 100))

    def inject_large_step(self):
        axis = self.rng.integers(3)
        self.poll_driver(2)
        self.send_command(np.eye(4)[axis] * self._sample_sign() * self.rng.uniform(1.01, 1.9) * MAX_STEP[min(axis, 1)])

    def inject_overspeed(self):
        step = np.eye(4)[self.rng.integers(3)] * [0.2, 40, 40, 40]
        for index in range(6):
            self.send_command(step * (-1) ** index)

    def inject_excess_rotation(self):
        self.run_cycles(10, np.array([0.24, 0, 0, 0]) * self._sample_sign())

    def inject_excess_excursion(self):
        self.run_cycles(7, np.array([0, 45, 0, 0]) * self._sample_sign())

    def inject_excess_depth(self):
        self.run_cycles(4, np.array([0, 0, 0, 45]))

    def inject_excess_depth_over_armings(self):
        """Approach by one step in each arming, half of the time followed by a retraction that is canceled."""
        step = np.array([0, 0, 0, 45])
        cancels_retraction = self.rng.random() < 0.5
        for _ in range(4):
            self.rearm_driver()
            self.run_cycles(1, step)
            if self.driver.status.fault:
                return
            self.run_cycles(1, -step * cancels_retraction)

    def inject_unreachable_pose(self):
        self.stage.max_reachable_deg = abs(self.state[0]) + self.rng.uniform(0, 0.3)
        self.run_cycles(4, np.array([math.copysign(0.2, self.state[0]), 0, 0, 0]))

    def inject_stale_stamp(self):
        for index in range(self.rng.integers(4, 7)):  # the delay grows gradually, so that the stamps still increase
            self.poll_driver()
            delay_s = 0.049 * (index + 1)
            self.send_command(stamp_s=self.now_s - delay_s, forbidden_reason="stale" * (delay_s > WATCHDOG_TIMEOUT_S))
        self.send_command(stamp_s=self.now_s - 10 ** self.rng.uniform(-0.5, 9), forbidden_reason="stale")

    def inject_future_stamp(self):
        skew_s = self.rng.choice([10 ** self.rng.uniform(-2, 9), math.inf, math.nan])
        self.send_command(stamp_s=self.now_s + skew_s, forbidden_reason="future stamp")

    def inject_repeated_stamp(self):
        self.send_command(stamp_s=self.now_s - self.rng.choice([0, 0.02]), forbidden_reason="repeated stamp")

    def inject_wrong_frame_id(self):
        self.send_command(frame_id=self.rng.choice(["", "Base", "tool"]), forbidden_reason="wrong frame_id")

    def inject_second_publisher(self):
        publisher_ids = frozenset([b"other"]) | (CLIENT_IDS if self.rng.random() < 0.5 else frozenset())
        self.send_command(publisher_ids=publisher_ids, forbidden_reason="second publisher")

    def inject_backward_clock_jump(self):
        self.clock_offset_s -= 10 ** self.rng.uniform(-1, 9)
        self.send_command(forbidden_reason="command after a backward clock jump")

    def inject_forward_clock_jump(self):
        stamp_s = self.now_s + 1e-4
        self.clock_offset_s += 10 ** self.rng.uniform(-0.5, 9)
        self.send_command(stamp_s=stamp_s, forbidden_reason="command from before a forward clock jump")

    def inject_command_timeout(self):
        self.clock_offset_s -= self.rng.choice([0, 0.29])  # the clock of the stamps may nearly stop meanwhile
        self.poll_driver(6)
        assert_safe(self.stage.stop_count, "no stop after the watchdog timeout")

    def inject_driver_stall(self):
        stall_s = 10 ** self.rng.uniform(-0.5, 3)
        if self.rng.random() < 0.5:
            self.steady_s += stall_s
        else:  # after the command's validation
            self.stage.query_delay_s = stall_s
        self.send_command(forbidden_reason="command delayed by a stalled driver")

    def inject_frozen_feedback(self):
        self.poll_driver()
        self.stage.frozen_pose = self.stage.true_pose
        step = np.array([math.copysign(self.rng.uniform(0.02, 0.2), -self.state[0]), 0, 0, 0])
        self.run_cycles(1, step)
        self.run_cycles(6, step * self.rng.integers(2))

    def inject_external_displacement(self):
        displacement_m = self._sample_sign() * self.rng.uniform(1e-4, 1e-2)
        self.stage.goal = self.stage.goal._replace(z_m=self.stage.goal.z_m + displacement_m)
        self.poll_driver()
        assert_safe(self.stage.stop_count, "no stop at a following error")

    def inject_nan_feedback(self):
        self.stage.frozen_pose = Pose(y_m=math.nan)
        self.poll_driver()
        self.stage.frozen_pose = None
        self.forbidden_reason = "motion after NaN from the sensors"

    def inject_device_error(self):
        codes = [ErrorCode.LINK_LOST, ErrorCode.DEVICE_ERROR, ErrorCode.MOVE_FAILED, ErrorCode.NOT_HOMED]
        method_names = (self.rng.choice(["read_pose", "move_to", "is_reachable"]), "stop")
        for method_name in method_names[: self.rng.integers(1, 3)]:
            self.stage.pending_errors[method_name] = codes[self.rng.integers(4)]
        self.run_cycles(2)

    def run_scenario(self, inject_fault):
        """Send valid commands, inject the fault, send valid commands again, and return the latched error code."""
        if self.rng.random() < 0.3:
            pose = convert_state_to_transform(np.ones(4) / 9)
            self.send_command(np.zeros(4), "command from before arming", stamp_s=self.now_s - 0.01, pose=pose)
            self.forbidden_reason = ""
        self.run_cycles(self.rng.integers(1, 4))
        assert_safe(self.stage.moves and not self.driver.status.fault, "valid commands were rejected")
        inject_fault(self)
        fault = self.driver.status.fault
        assert_safe(fault, "the fault did not latch")
        assert_safe(self.stage.stop_count, "the stage was not stopped")
        self.state = convert_pose_to_state(self.stage.goal)
        self.driver.pause()
        self.driver.disable()
        self.run_cycles(2)
        assert_safe(self.driver.status.fault is fault, "the fault was lost")
        return fault.code


FAULT_INJECTORS = [method for name, method in sorted(vars(FaultTrial).items()) if name.startswith("inject_")]


def run_fault_trials(trial_count, seed):
    """Return how often each error code latched. Raises SafetyViolation at the first unsafe move or missing stop."""
    rng = np.random.default_rng(seed)
    injectors = (FAULT_INJECTORS[index % len(FAULT_INJECTORS)] for index in range(trial_count))
    return Counter(FaultTrial(rng).run_scenario(inject_fault) for inject_fault in injectors)
