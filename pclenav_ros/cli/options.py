"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON lines, and nothing else, on standard output.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace the output file if it exists.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="The seed of all random number generators.")]


class RefinerPresetName(StrEnum):
    compact = "compact"
    paper = "paper"


PresetOption = Annotated[
    RefinerPresetName, typer.Option(help="The published network, or one that trains on two CPU cores.")
]
ModelOption = Annotated[
    Path | None, typer.Option(help="A trained tilt model. The shipped model was trained in simulation only.")
]
NamespaceOption = Annotated[str, typer.Option(help="The ROS namespace of the running nodes.")]
ImageTopicOption = Annotated[str, typer.Option(help="The microscope's image topic, raw or compressed.")]
TrackerOption = Annotated[str, typer.Option(help="A preset from config/trackers, such as saw_ndi.")]
SeriesOption = Annotated[
    str | None, typer.Option(help="The number of a DICOM series, if the directory contains several.")
]
ThresholdOption = Annotated[
    float | None, typer.Option(help="The scan's value at the skin. Default: -500 HU, or from the histogram.")
]
EpochsOption = Annotated[int | None, typer.Option(min=1, help="The number of training epochs. Default: the preset's.")]
MicroscopeOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE.py", help="Simulate with the microscope that this file's create_microscope returns."),
]
