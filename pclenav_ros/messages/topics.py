"""The names of all topics and services, and the types of the fixed topics. A name without a leading slash is relative.

Launch files import this module under a Python without NumPy, so it imports nothing.
"""

IMAGE_TOPIC = "pcle/image_raw"
COMPRESSED_IMAGE_TOPIC = f"{IMAGE_TOPIC}/compressed"
TILT_TOPIC = "pcle/tilt"
FIELD_TOPIC = "pcle/field"
MODEL_TOPIC = "pcle/model"

PROBE_TIP_TOPIC = "pivot_controller/tip"
TIP_GOAL_TOPIC = "pivot_controller/tip_goal"
CONTROLLER_STATE_TOPIC = "pivot_controller/state"
ESTIMATE_TOPIC = "pivot_controller/estimate"
ARM_SERVICE = "pivot_controller/arm"
ALIGN_ACTION = "pivot_controller/align"
MOVE_TIP_ACTION = "pivot_controller/move_tip"
SCAN_AREA_ACTION = "pivot_controller/scan_area"

SERVO_TOPIC = "smarpod/servo_cp"
MEASURED_POSE_TOPIC = "smarpod/measured_cp"
SETPOINT_TOPIC = "smarpod/setpoint_cp"
OPERATING_STATE_TOPIC = "smarpod/operating_state"
STATE_COMMAND_TOPIC = "smarpod/state_command"
DRIVER_STATE_TOPIC = "smarpod/state"
ROBOT_DESCRIPTION_TOPIC = "smarpod/robot_description"
ENABLE_SESSION_SERVICE = "smarpod/enable_session"
HOME_ACTION = "smarpod/home"

POINT_TOPIC = "pointer/point"
PEDAL_TOPIC = "pedal"
REGISTRATION_TOPIC = "navigation/registration"
NAVIGATED_TIP_TOPIC = "navigation/tip"
PROXIMITY_TOPIC = "navigation/proximity"
TOOLS_TOPIC = "navigation/tools"
VERIFICATION_TOPIC = "navigation/verification"
TARGET_ERRORS_TOPIC = "navigation/target_errors"
TRACKING_TOPIC = "navigation/tracking"
SKIN_TOPIC = "navigation/skin"
MARKERS_TOPIC = "navigation/markers"
TIP_MARKER_TOPIC = "navigation/tip_marker"
PLAN_MARKERS_TOPIC = "navigation/plan_markers"
TOOL_MARKERS_TOPIC = "navigation/tool_markers"

BIOPSY_TOPIC = "logbook/biopsy"
BIOPSY_SERVICE = "logbook/biopsy"
PROBE_GOAL_SERVICE = "logbook/probe_goal"
START_MOSAIC_SERVICE = "logbook/start_mosaic"
MOSAIC_TOPIC = "mosaicker/mosaic"
MOSAIC_PREVIEW_TOPIC = "mosaicker/preview/compressed"

NODE_STATUS_TOPIC = "pclenav/status"
SETTINGS_TOPIC = "pclenav/settings"
JOURNAL_TOPIC = "pclenav/journal"
LOSSES_TOPIC = "pclenav/losses"  # exists in bags only
SEEK_SERVICE = "bag_player/seek"

PROBE_TRUTH_TOPIC = "sim/probe_truth"
PATIENT_TRUTH_TOPIC = "sim/patient_truth"
PROBE_POSITION_TOPIC = "sim/probe_place"

TF_TOPIC = "/tf"
TF_STATIC_TOPIC = "/tf_static"
DIAGNOSTICS_TOPIC = "/diagnostics"
CLOCK_TOPIC = "/clock"
ROSOUT_TOPIC = "/rosout"

TOPIC_TYPES = {
    IMAGE_TOPIC: "sensor_msgs/msg/Image",
    COMPRESSED_IMAGE_TOPIC: "sensor_msgs/msg/CompressedImage",
    TILT_TOPIC: "pclenav/msg/TiltError",
    FIELD_TOPIC: "sensor_msgs/msg/Image",
    MODEL_TOPIC: "std_msgs/msg/String",
    SERVO_TOPIC: "geometry_msgs/msg/PoseStamped",
    MEASURED_POSE_TOPIC: "geometry_msgs/msg/PoseStamped",
    OPERATING_STATE_TOPIC: "diagnostic_msgs/msg/DiagnosticStatus",
    DRIVER_STATE_TOPIC: "pclenav/msg/DriverState",
    CONTROLLER_STATE_TOPIC: "pclenav/msg/ControllerState",
    ESTIMATE_TOPIC: "pclenav/msg/TiltError",
    NODE_STATUS_TOPIC: "pclenav/msg/NodeStatus",
    PEDAL_TOPIC: "sensor_msgs/msg/Joy",
    REGISTRATION_TOPIC: "pclenav/msg/Registration",
    NAVIGATED_TIP_TOPIC: "pclenav/msg/NavigatedTip",
    PROXIMITY_TOPIC: "pclenav/msg/Proximity",
    TOOLS_TOPIC: "pclenav/msg/Tools",
    VERIFICATION_TOPIC: "pclenav/msg/Verification",
    TARGET_ERRORS_TOPIC: "pclenav/msg/TargetErrors",
    TRACKING_TOPIC: "pclenav/msg/Tracking",
    BIOPSY_TOPIC: "pclenav/msg/Biopsy",
    MOSAIC_TOPIC: "pclenav/msg/Mosaic",
    MOSAIC_PREVIEW_TOPIC: "sensor_msgs/msg/CompressedImage",
    SETTINGS_TOPIC: "std_msgs/msg/String",
    JOURNAL_TOPIC: "std_msgs/msg/String",
    LOSSES_TOPIC: "std_msgs/msg/String",
    PROBE_TRUTH_TOPIC: "pclenav/msg/SimTruth",
    PATIENT_TRUTH_TOPIC: "geometry_msgs/msg/PoseStamped",
    TF_TOPIC: "tf2_msgs/msg/TFMessage",
    DIAGNOSTICS_TOPIC: "diagnostic_msgs/msg/DiagnosticArray",
}
IMAGE_TYPES = (TOPIC_TYPES[IMAGE_TOPIC], TOPIC_TYPES[COMPRESSED_IMAGE_TOPIC])

# Published with transient-local durability, so that a late subscriber receives the last messages.
LATCHED_TOPICS = frozenset(
    {
        MODEL_TOPIC,
        OPERATING_STATE_TOPIC,
        DRIVER_STATE_TOPIC,
        ROBOT_DESCRIPTION_TOPIC,
        CONTROLLER_STATE_TOPIC,
        NODE_STATUS_TOPIC,
        REGISTRATION_TOPIC,
        TOOLS_TOPIC,
        VERIFICATION_TOPIC,
        TARGET_ERRORS_TOPIC,
        PLAN_MARKERS_TOPIC,
        SKIN_TOPIC,
        MARKERS_TOPIC,
        BIOPSY_TOPIC,
        MOSAIC_TOPIC,
        MOSAIC_PREVIEW_TOPIC,
        SETTINGS_TOPIC,
        JOURNAL_TOPIC,
        PATIENT_TRUTH_TOPIC,
        TF_STATIC_TOPIC,
    }
)


def get_tool_topic(tool: str) -> str:
    """Return the default pose topic of a tracked tool, such as "pointer"."""
    return f"{tool}/measured_cp"


def get_tool_tip_topic(tool: str) -> str:
    return f"{TOOLS_TOPIC}/{tool}/tip"


def get_driver_service(command: str) -> str:
    return f"smarpod/{command}"


def get_navigation_service(command: str) -> str:
    return f"navigation/{command}"
