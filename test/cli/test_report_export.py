import re

import cv2
import numpy as np
from helpers import parse_json_lines
from patient_fixture import TIP_MM, NavigatorFixture

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.itk_transform import read_tfm
from pclenav_ros.formats.points import read_points
from pclenav_ros.microscopy.masking import FieldMasker
from pclenav_ros.navigation.biopsy import BiopsyPosition
from pclenav_ros.navigation.config import NavigationConfig
from pclenav_ros.paths import get_shipped_case_path
from pclenav_ros.records.biopsies import get_biopsy_image_path, save_biopsy
from pclenav_ros.records.event_log import EventLog
from pclenav_ros.records.recovery import SessionRecovery
from pclenav_ros.records.store import PROBE_LOG, get_procedure_directory, store_case
from pclenav_ros.sim.probe.datasets import generate_site_images

MARKUP_LABEL = '<script>alert(1)</script> $\\frac{ "left"'


def test_report_and_export_with_markup_label_contain_escaped_results(pclenav, tmp_path, case, estimate):
    config = NavigationConfig(pointer_tip_mm=TIP_MM)
    recovery = SessionRecovery(store_case(get_shipped_case_path()), config, is_replay=False)
    directory = get_procedure_directory(recovery.procedure_name)
    fixture = NavigatorFixture(case, save=recovery.save_event)
    image_from_patient = fixture.register_patient()
    log = EventLog(directory / PROBE_LOG, {})
    image = cv2.copyMakeBorder(next(generate_site_images(0, 0, 1))[0], 60, 0, 0, 0, cv2.BORDER_CONSTANT)
    cv2.putText(image, "Jane Doe", (5, 30), cv2.FONT_HERSHEY_SIMPLEX, 1, 255)
    position = BiopsyPosition(np.array([1, -20, 3.0]), 1.7)
    error = PclenavError(ErrorCode.WRONG_STEP, "No registration is accepted.")
    save_biopsy(log, MARKUP_LABEL, FieldMasker().mask_image(image), 1.0, estimate(image), position)
    save_biopsy(log, "", image, 2.0, estimate(0 * image), error)
    log.append({"event": "tilt", "answer": [1.0, 2.0, float("nan")]})
    log.append({"event": "fault", "node": "smarpod_driver", "text": "FAULT: step_limit"})
    saved_image = cv2.imread(str(get_biopsy_image_path(directory, 1)), cv2.IMREAD_UNCHANGED)
    assert not saved_image[:50].any()
    assert np.array_equal(saved_image[200:300, 150:250], image[200:300, 150:250])

    page = (tmp_path / parse_json_lines(pclenav("report", "--json"))[0]["report"]).read_text()
    for expected_text in ("&lt;script&gt;", "passed, with a residual", "step_limit", "within 1.7 mm", "No position"):
        assert expected_text in page
    assert "<script" not in page
    assert [url[:14] for url in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:image/png"] * 5

    assert "1 biopsies have no position" in pclenav("export", "--out", "a.mrk.json").stderr
    points = [(name, point.tolist()) for name, point in read_points(tmp_path / "a.mrk.json")]
    assert points == [(f"1 {MARKUP_LABEL}", [1, -20, 3])]
    assert pclenav("export", directory.name, "--out", "a.tfm").returncode == 0
    assert np.allclose(read_tfm(tmp_path / "a.tfm") @ image_from_patient, np.eye(4))
    fixture.execute_command("undo")
    assert pclenav("export", "--out", "b.tfm").returncode == 2
