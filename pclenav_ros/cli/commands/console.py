"""pclenav console."""

from pathlib import Path
from typing import Annotated

import typer

from pclenav_ros.cli.options import EpochsOption, ImageTopicOption, NamespaceOption, SeriesOption, ThresholdOption
from pclenav_ros.messages.topics import IMAGE_TOPIC
from pclenav_ros.threads import use_one_thread


def run_console(
    scan: Annotated[
        Path | None, typer.Option(help="A scan, mesh or case to plan on. Default: the running case.")
    ] = None,
    series: SeriesOption = None,
    threshold: ThresholdOption = None,
    epochs: EpochsOption = None,
    namespace: NamespaceOption = "",
    image_topic: ImageTopicOption = IMAGE_TOPIC,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The loopback port. Default: any free port.")] = 0,
) -> None:
    """Serve the browser console, and print its address with the access token."""
    use_one_thread()
    from pclenav_ros.console.planning import PlanEditor
    from pclenav_ros.console.server import serve_console
    from pclenav_ros.formats.anatomy_input import read_anatomy_input

    anatomy = read_anatomy_input(scan, series, threshold) if scan else None
    serve_console(PlanEditor(anatomy, epochs), namespace, image_topic, port)
