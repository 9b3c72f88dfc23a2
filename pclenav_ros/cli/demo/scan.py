"""The demo's last step: a small area scan and its mosaic, with ROS 2 or offline."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pclenav_ros.cli.output import show_progress
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.geometry.units import MM_PER_M
from pclenav_ros.messages import topics
from pclenav_ros.messages.decode import decode_image_message

if TYPE_CHECKING:
    from pclenav_ros.ros.client import RosClient
    from pclenav_ros.sim.offline_system import OfflineProbeSystem

_SIZE_MM = (0.8, 0.8)  # fits in the default safety limits
_PATTERN = "spiral"


@dataclass(frozen=True, eq=False)
class DemoMosaic:
    preview: Array
    frame_count: int
    area_mm2: float  # NaN if the pixel size is unknown


def scan_with_ros(ros: "RosClient") -> DemoMosaic:
    """Run the scan as `pclenav scan` does. Raises PclenavError if it leaves no mosaic."""
    from pclenav_ros.formats.images import read_image
    from pclenav_ros.formats.mosaic_files import MosaicPaths
    from pclenav_ros.ros.scan_client import ScanClient

    client = ScanClient(ros)
    client.check_ready()
    with show_progress("Scanning", log_every_s=3) as on_progress:
        client.run_scan(_SIZE_MM, _PATTERN, on_progress)
    mosaic = client.wait_for_mosaic()
    preview = read_image(MosaicPaths.from_image_path(Path(mosaic.path)).preview)
    return DemoMosaic(preview, mosaic.placed_count, mosaic.area * MM_PER_M**2)


def scan_offline(probe: "OfflineProbeSystem", callbacks_by_topic: dict[str, Callable[[Any], None]]) -> DemoMosaic:
    """Run the scan, and take its images through `callbacks_by_topic`. Raises PclenavError if it leaves no mosaic."""
    from pclenav_ros.control.scanning.request import ScanRequest
    from pclenav_ros.formats.mosaic_files import render_preview
    from pclenav_ros.mosaic.builder import MosaicBuilder, MosaicScale

    builder = MosaicBuilder()

    def on_image(message: Any) -> None:
        builder.add_frame(decode_image_message(message))

    callbacks_by_topic[topics.IMAGE_TOPIC] = on_image
    with show_progress("Scanning", log_every_s=3) as on_progress:
        probe.scan_area(
            ScanRequest.parse({"width_mm": _SIZE_MM[0], "height_mm": _SIZE_MM[1], "pattern": _PATTERN}), on_progress
        )
    mosaics = builder.finish_mosaics(MosaicScale(field_radius_um=probe.response.radius_um)).mosaics
    return DemoMosaic(render_preview(mosaics), mosaics[0].frame_count, mosaics[0].area_mm2)
