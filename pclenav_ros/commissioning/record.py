"""The stored outcome of commissioning one rig with one tilt model."""

from typing import Any, ClassVar

import numpy as np

from pclenav_ros.config import StoredRecord, Vector
from pclenav_ros.control.rig_response import TYPICAL_DEPTH_OF_FOCUS_UM, TYPICAL_RADIUS_UM, RigResponse
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.robot.probe_geometry import ProbeMount, ProbeTip


class CommissioningRecord(StoredRecord):
    """`fault` is the reason for a failure. What was measured before the failure is kept."""

    record_type: ClassVar[str] = "pclenav commissioning"
    record_version: ClassVar[int] = 2

    rig: str
    model_sha256: str
    fault: str | None = None
    mount: ProbeMount | None = None
    response: RigResponse | None = None
    tip_error_mm: Vector | None = None
    trial_errors_deg: tuple[float, ...] = ()  # from the surveyed plane, at the end of each trial of the controller
    seconds: float | None = None

    @classmethod
    def migrate_content(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        """Version 1 has no depth of focus. The tilt gain implies one, since the model assumes the typical probe."""
        if version > 1 or not isinstance(content.get("response"), dict):
            return content
        response = RigResponse.parse(content["response"])
        depth_um = TYPICAL_DEPTH_OF_FOCUS_UM * response.radius_um / TYPICAL_RADIUS_UM / min(response.tilt_gain, 1.5)
        depth_um = min(depth_um, response.radius_um / 3)
        return {
            **content,
            "response": {**content["response"], "depth_of_focus_um": depth_um, "check_retreat_um": 0.7 * depth_um},
        }

    def get_calibration(self) -> tuple[ProbeMount, RigResponse]:
        """Return the mount with its corrected tip, and the response. Raises NOT_COMMISSIONED after a failure."""
        if self.fault or not (self.mount and self.response):
            raise _make_error(f"says that commissioning failed ({self.fault})")
        return correct_tip(self.mount, self.tip_error_mm or (0, 0, 0)), self.response

    def check_setup(self, rig: str, model_sha256: str, probe: ProbeTip) -> None:
        """Raise NOT_COMMISSIONED unless the record is for this rig, tilt model and configured tip."""
        if self.rig != rig:
            raise _make_error(f"is for the rig {self.rig!r}, and this rig is {rig!r}")
        if self.model_sha256 != model_sha256:
            raise _make_error(f"is for the model {self.model_sha256[:12]}, not {model_sha256[:12] or 'an unknown one'}")
        if self.mount and not self.mount.is_same_probe(probe):
            raise _make_error(f"is for tip_mm {self.mount.tip_mm} and probe_axis {self.mount.probe_axis}")


def correct_tip(mount: ProbeMount, tip_error_mm: Vector) -> ProbeMount:
    return mount.model_copy(update={"tip_mm": tuple(np.add(mount.tip_mm, tip_error_mm).tolist())})


def _make_error(reason: str) -> PclenavError:
    return PclenavError(ErrorCode.NOT_COMMISSIONED, f"The commissioning record {reason}. Run `pclenav commission`.")
