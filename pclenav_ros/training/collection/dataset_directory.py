"""A tilt data set that sites are being added to."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from pclenav_ros.files import check_output
from pclenav_ros.formats.tilt_dataset import LABELS_FILE_NAME, Label, append_labels, read_labels


class DatasetDirectory:
    """Construction fails for a directory that labels could not be added to, so that the robot need not move first."""

    def __init__(self, path: Path) -> None:
        check_output(path / LABELS_FILE_NAME, replace=True)
        self.path = path
        self.site_names = {label.site for label in read_labels(path)} if (path / LABELS_FILE_NAME).exists() else set()
        if self.site_names:
            append_labels(path, [])

    def find_unused_site_name(self) -> str:
        names = (f"site{number:03}" for number in itertools.count())
        return next(name for name in names if name not in self.site_names and not (self.path / name).exists())

    def add_site(self, labels: Iterable[Label]) -> None:
        labels = list(labels)
        append_labels(self.path, labels)
        self.site_names |= {label.site for label in labels}
