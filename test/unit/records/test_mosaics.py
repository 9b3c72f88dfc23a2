import numpy as np
from logged_procedure import LoggedProcedure
from mosaic_scenes import Bundle, make_path

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.mosaic.builder import build_mosaic
from pclenav_ros.navigation.biopsy import BiopsyPosition
from pclenav_ros.records.mosaics import log_mosaic_start, save_mosaic
from pclenav_ros.visualization.report import render_report_html


def test_report_shows_mosaics_with_position_until_check_fails():
    procedure = LoggedProcedure()
    procedure.save_acceptance()
    result = build_mosaic(map(Bundle().render_frame, make_path([(0, 0), (100, 0)])), pixel_size_um=3)
    number = log_mosaic_start(procedure.probe_log, BiopsyPosition(np.array([1.0, 2.0, 3.0]), 1.8))
    save_mosaic(procedure.directory, number, result, PclenavError(ErrorCode.DEPTH_LIMIT, "<b>"))
    assert log_mosaic_start(procedure.probe_log, PclenavError(ErrorCode.TOOL_LOST, "Hidden.")) == 2
    page = render_report_html(procedure.directory)
    for text in ('alt="Mosaic 1"', "5 of 5 frames", "of 3.00 µm", "Centered at 1.0, 2.0, 3.0, within 1.8 mm"):
        assert text in page
    for text in ("depth_limit: &lt;b&gt;", "No mosaic was saved", "No position (tool_lost"):
        assert text in page
    procedure.save_verification(False)
    page = render_report_html(procedure.directory)
    assert "UNVERIFIED" in page
    assert "within 1.8 mm" not in page
