"""Quality-of-service profiles."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy


def make_transient_local_qos(depth: int) -> QoSProfile:
    """Return a reliable profile whose last `depth` messages also reach a late subscriber."""
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def make_sensor_qos(depth: int = 1, reliable: bool = False) -> QoSProfile:
    """Return a volatile keep-last profile. A best-effort subscription also matches reliable publishers."""
    reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
    return QoSProfile(depth=depth, reliability=reliability)


LATCHED_QOS = make_transient_local_qos(1)
