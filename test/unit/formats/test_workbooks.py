import openpyxl
from helpers import assert_raises_code
from sample_files import EXPECTED_LPS_MM, read_positions, write_file

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.points import read_points


def write_workbook(path, *sheets):
    workbook = openpyxl.Workbook()
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_inspect_reads_a_workbook(pclenav, tmp_path):
    rows = [["Space", "RAS"], [], [None, "name", "x", "y", "z"], [None, "lésion, left", -21.5, 20.25, -10.5]]
    result = pclenav("inspect", write_workbook(tmp_path / "a.xlsx", rows), "--json")
    assert result.stdout.strip() == '{"name": "l\\u00e9sion, left", "place_mm": [21.5, -20.25, -10.5]}'


def test_read_points_skips_a_sheet_of_notes_unless_it_mentions_other_axes(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", [["Planned on day", 3]], [EXPECTED_LPS_MM])
    assert read_positions(path) == {"1": EXPECTED_LPS_MM}
    with assert_raises_code(ErrorCode.BAD_TABLE, "another sheet: 'RAS'"):
        read_points(write_workbook(tmp_path / "b.xlsx", [["Space", "RAS"]], [EXPECTED_LPS_MM]))


def test_read_points_rejects_a_workbook_that_is_ambiguous_or_truncated(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", [[1, 2, 3]], [[4, 5, 6]])
    with assert_raises_code(ErrorCode.BAD_TABLE, "2 visible sheets"):
        read_points(path)
    with assert_raises_code(ErrorCode.FILE_UNREADABLE, "damaged"):
        read_points(write_file(tmp_path, path.read_bytes()[:-99], "b.xlsx"))
