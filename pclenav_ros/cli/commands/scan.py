"""pclenav scan: scan an area with the running robot, and copy its mosaic."""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pclenav_ros.cli.commands.mosaic import MosaicOutputOption
from pclenav_ros.cli.commands.rig import Yes, confirm_motion
from pclenav_ros.cli.options import ForceOption, JsonOption, NamespaceOption
from pclenav_ros.cli.output import print_message, print_result, show_progress
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.threads import use_one_thread

_SUMMARY_TEMPLATE = (
    "Scanned {area_mm2:.2f} mm2 in {seconds:.1f} s, which covers {covered_fraction:.1%} of the rectangle. "
    "Tilt and gap were in range in {in_range_fraction:.1%} of the frames.\n"
    "Wrote {file}, with {placed_frames} of {frames} frames."
)


class ScanPatternName(StrEnum):
    raster = "raster"
    spiral = "spiral"


def run_scan(
    size_mm: Annotated[
        tuple[float, float], typer.Option(metavar="W H", help="The rectangle, along the image's x and y axes.")
    ],
    output_path: MosaicOutputOption,
    pattern: ScanPatternName = ScanPatternName.spiral,
    namespace: NamespaceOption = "",
    yes: Yes = False,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Scan a rectangle centered on the armed probe's tip, and save its mosaic. Ctrl-C ends the scan and keeps it."""
    use_one_thread()
    from pclenav_ros.bringup.processes import require_ros
    from pclenav_ros.bringup.signals import handle_stop_signals
    from pclenav_ros.formats.mosaic_files import MosaicPaths, copy_mosaic_files
    from pclenav_ros.geometry.units import MM_PER_M, UM_PER_M
    from pclenav_ros.messages.decode import decode_error

    if not all(0 < length_mm < math.inf for length_mm in size_mm):
        raise PclenavError(ErrorCode.BAD_PARAMETER, f"--size-mm is {size_mm}; give two positive lengths.")
    paths = MosaicPaths.from_image_path(output_path)
    paths.check_writable(force)
    require_ros()
    from pclenav_ros.ros.client import open_ros_client
    from pclenav_ros.ros.scan_client import ScanClient

    with open_ros_client("scan", namespace) as ros:
        client = ScanClient(ros)
        client.check_ready()
        print_message(f"This will move the probe over {size_mm[0]:g} x {size_mm[1]:g} mm of tissue. Ctrl-C stops it.")
        confirm_motion("Is that area around the probe's tip clear?", yes)
        with handle_stop_signals() as stop_event:
            with show_progress("Scanning", log_every_s=3) as on_progress:
                result = client.run_scan(size_mm, pattern.value, on_progress, stop_event.is_set)
            if error := decode_error(result):
                print_message(f"The scan ended early: {error}")
            stop_event.clear()
            mosaic = client.wait_for_mosaic(stop_event.is_set)
    copy_mosaic_files(MosaicPaths.from_image_path(Path(mosaic.path)), paths, force)
    values = {
        "file": str(paths.image),
        "completed": result.success,
        "reason": str(error or ""),
        "area_mm2": result.area * MM_PER_M**2,
        "seconds": result.duration,
        "covered_fraction": result.covered_fraction,
        "in_range_fraction": result.in_range_fraction,
        "frames": mosaic.frame_count,
        "placed_frames": mosaic.placed_count,
        "pixel_size_um": mosaic.pixel_size * UM_PER_M,
        "procedure": mosaic.procedure,
        "number": mosaic.number,
    }
    print_result(as_json, values, _SUMMARY_TEMPLATE.format(**values))
    if not result.success:
        raise typer.Exit(1)
