import numpy as np
import pytest

from pclenav_ros.visualization.face_diagram import make_face_diagram


@pytest.mark.parametrize("pin_count", [0, 2, 40])
def test_labels_of_adjacent_pins_have_separate_rows_inside_diagram(case, rng, pin_count):
    pins = [{"position_mm": case.landmarks["nasion"] + rng.normal(0, 1, 3)} for _ in range(pin_count)]
    diagram = make_face_diagram(case.face, np.empty((0, 3)), pins)
    half_row_px = diagram["row_height"] / 2
    rows_px = [-half_row_px, *(pin["row_y"] for pin in diagram["pins"]), diagram["height"] + half_row_px]
    assert len(rows_px) == pin_count + 2
    assert np.diff(rows_px).min() >= diagram["row_height"] - 0.11
