import pytest
from helpers import assert_raises_code

from pclenav_ros.commissioning.record import CommissioningRecord
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.json_record import read_record, write_record
from pclenav_ros.sim.probe.closed_loop import MOUNT

RESPONSE = RigResponse(video_delay_s=0.12, depth_of_focus_um=50)
RECORD = CommissioningRecord(rig="ecm", model_sha256="abc", mount=MOUNT, response=RESPONSE, tip_error_mm=(0.1, 0, 0))


def test_get_calibration_of_a_stored_record_corrects_the_tip(tmp_path):
    write_record(tmp_path / "record", RECORD, replace=False)
    stored = read_record(tmp_path / "record", CommissioningRecord)
    stored.check_setup("ecm", "abc", MOUNT)
    mount, response = stored.get_calibration()
    assert mount.tip_mm == pytest.approx((0.1, 0, 37.4))
    assert response == RESPONSE


@pytest.mark.hazard
@pytest.mark.parametrize(
    "setup",
    [
        ("other", "abc", MOUNT),
        ("ecm", "other", MOUNT),
        ("ecm", "abc", MOUNT.model_copy(update={"tip_mm": (0, 0, 37.5)})),
    ],
)
def test_check_setup_rejects_another_rig_model_or_tip(setup):
    with assert_raises_code(ErrorCode.NOT_COMMISSIONED):
        RECORD.check_setup(*setup)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("[]", ErrorCode.FILE_UNREADABLE),
        ("{", ErrorCode.FILE_UNREADABLE),
        ('{"kind": "pclenav commissioning", "version": 1}', ErrorCode.FILE_UNREADABLE),
        ('{"kind": "pclenav commissioning", "version": 3}', ErrorCode.NEWER_FORMAT),
    ],
)
def test_read_record_rejects_a_damaged_or_newer_file(tmp_path, text, code):
    (tmp_path / "record").write_text(text)
    with assert_raises_code(code):
        read_record(tmp_path / "record", CommissioningRecord)
