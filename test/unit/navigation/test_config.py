import pytest

from pclenav_ros.navigation.config import NavigationConfig


@pytest.mark.parametrize(
    ("parameters", "namespace", "expected"),
    [
        ({}, "/", ("patient_reference", "patient_image")),
        ({}, "/lab/b", ("lab/b/patient_reference", "lab/b/patient_image")),
        ({"patient_frame": "head", "image_frame": "/patient_image"}, "/b", ("head", "patient_image")),
        ({"source": "tf", "reference": "patient_reference"}, "/b", ("patient_reference", "b/patient_image")),
    ],
)
def test_resolve_frames_prefixes_default_names_only(parameters, namespace, expected):
    config = NavigationConfig(**parameters).resolve_frames(namespace)
    assert (config.parent_frame, config.image_frame) == expected
