"""The exception that pclenav raises for rejected input, and its error codes."""

from enum import StrEnum, auto
from typing import Self


class ErrorCode(StrEnum):
    """The cause of a PclenavError. The values are public: see docs/reference.md."""

    # Files and parameters
    FILE_MISSING = auto()
    FILE_UNREADABLE = auto()
    BAD_TABLE = auto()
    NOT_FINITE = auto()
    TOO_LARGE = auto()
    NEWER_FORMAT = auto()
    OUTPUT_EXISTS = auto()
    OUTPUT_UNWRITABLE = auto()
    BAD_PARAMETER = auto()
    EXTRA_MISSING = auto()
    # Tilt
    MODEL_MISMATCH = auto()
    BAD_DATASET = auto()
    CHECKPOINT_MISMATCH = auto()
    BAD_FRAME = auto()
    NO_FIELD = auto()
    FRAME_BLANK = auto()
    FRAME_SATURATED = auto()
    NO_FOCUS = auto()
    NO_OVERLAP = auto()
    # Robot
    DISARMED = auto()
    STALE_INPUT = auto()
    INVALID_TILT = auto()
    WRONG_FRAME = auto()
    BAD_POSE = auto()
    TILT_LIMIT = auto()
    NO_PROGRESS = auto()
    MOVE_FAILED = auto()
    UNREACHABLE = auto()
    FRAMES_FROZEN = auto()
    TISSUE_MOVED = auto()
    NO_DEFOCUS = auto()
    PRESSED_IN = auto()
    TILT_UNCERTAIN = auto()
    NOT_COMMISSIONED = auto()
    COMMISSIONING_FAILED = auto()
    COMMAND_SILENT = auto()
    STAMP_ORDER = auto()
    SECOND_COMMANDER = auto()
    STEP_LIMIT = auto()
    SPEED_LIMIT = auto()
    EXCURSION_LIMIT = auto()
    DEPTH_LIMIT = auto()
    NOT_HOMED = auto()
    DEVICE_BUSY = auto()
    DEVICE_ERROR = auto()
    LINK_LOST = auto()
    CANCELED = auto()
    PREEMPTED = auto()
    TIMED_OUT = auto()
    # Navigation
    NO_SKIN = auto()
    OFF_SKIN = auto()
    WRONG_UNITS = auto()
    RAS_FOR_LPS = auto()
    UNKNOWN_LANDMARK = auto()
    DUPLICATE_NAME = auto()
    TOO_FEW_LANDMARKS = auto()
    COLLINEAR_LANDMARKS = auto()
    MIRRORED = auto()
    BAD_LANDMARK = auto()
    WRONG_SCALE = auto()
    AMBIGUOUS_FIT = auto()
    HEAD_MOVED = auto()
    TRACE_OFF_SKIN = auto()
    PATCH_TOO_SMALL = auto()
    BOUND_TOO_LARGE = auto()
    TOOL_LOST = auto()
    TIP_MOVING = auto()
    NOT_CALIBRATED = auto()
    BAD_CALIBRATION = auto()
    WRONG_STEP = auto()
    CHECK_FAILED = auto()
    CHECK_INSUFFICIENT = auto()
    CHECK_NEEDED = auto()
    BAD_MESSAGE = auto()
    SEVERAL_SERIES = auto()
    BAD_SERIES = auto()
    UNCONFIRMED = auto()
    # Bags and processes
    BAD_BAG = auto()
    MESSAGES_LOST = auto()
    NODE_FAILED = auto()
    ROS_MISSING = auto()
    DEMO_FAILED = auto()


class PclenavError(Exception):
    """A rejected input or a failed operation. `message` gives the value, the limit and the remedy."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    @classmethod
    def from_text(cls, text: str, default_code: ErrorCode = ErrorCode.DEVICE_ERROR) -> Self:
        """Parse `code: message`. Text without a known code becomes the message of a `default_code` error."""
        code, _, message = text.partition(": ")
        return cls(ErrorCode(code), message) if code in ErrorCode else cls(default_code, text)

    def __str__(self) -> str:
        return f"{self.code.value}: {self.message}"
