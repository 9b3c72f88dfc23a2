import pytest

from pclenav_ros.formats.images import encode_png
from pclenav_ros.formats.tilt_dataset import Label, append_labels
from pclenav_ros.sim.probe.datasets import generate_site_images


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sweeps")
    labels = []
    for site in range(10):
        for index, (image, tilt_deg, gap_um) in enumerate(generate_site_images(5, site, 8)):
            labels.append(Label(directory / f"site{site:05}_{index:03}.png", str(site), (*tilt_deg, gap_um)))
            labels[-1].file.write_bytes(encode_png(image))
    append_labels(directory, labels)
    return directory
