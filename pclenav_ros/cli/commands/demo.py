"""pclenav demo: run both pipelines in simulation, and measure the results against the ground truth."""

from pathlib import Path
from typing import Annotated

import typer

from pclenav_ros.cli.options import ForceOption, JsonOption, MicroscopeOption, SeedOption
from pclenav_ros.cli.output import print_message, print_result
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.threads import use_one_thread

_SUMMARY_TEMPLATE = (
    "In simulation, against ground truth:\n"
    "  probe tilt    {start_tilt_deg:.1f} -> {final_tilt_deg:.2f} deg\n"
    "  tip drift     {tip_drift_um:.2f} um at most\n"
    "  target error  {tre_mm:.2f} mm on average (95 % bound {error_bound_mm:.2f} mm)\n"
    "  mosaic        {mosaic_frames} frames\n"
    "Figure: {picture}"
)


def run_demo(
    case: Annotated[Path | None, typer.Option(help="A prepared case. Default: the generated head.")] = None,
    texture: Annotated[Path | None, typer.Option(help="An image of tissue. Default: generated tissue.")] = None,
    model: Annotated[Path | None, typer.Option(help="A tilt model. Default: the shipped model.")] = None,
    microscope: MicroscopeOption = None,
    seed: SeedOption = 0,
    output_path: Annotated[
        Path | None, typer.Option("--out", help="The figure. Default: pclenav-demo.png, numbered if it exists.")
    ] = None,
    bag_path: Annotated[Path | None, typer.Option("--record", help="Save a bag: NAME.mcap, or a directory.")] = None,
    console: Annotated[bool, typer.Option("--console", help="Serve the console, and run until Ctrl-C.")] = False,
    offline: Annotated[bool, typer.Option("--offline", help="Run in one process, without ROS 2.")] = False,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Align a simulated probe, register a simulated patient and scan a mosaic, with ROS 2 nodes if available."""
    use_one_thread()
    from pclenav_ros.bringup.processes import find_missing_ros_package, require_ros
    from pclenav_ros.cli.demo.runner import DemoConfig, run_offline, run_with_console, run_with_ros
    from pclenav_ros.files import find_unused_path
    from pclenav_ros.formats.case import read_face
    from pclenav_ros.formats.images import read_texture

    figure_path = find_unused_path(output_path, "pclenav-demo.png", force)
    config = DemoConfig(case, texture, model, microscope, bag_path, seed)
    face, targets = read_face(config.effective_case_path)
    if texture:
        read_texture(texture)  # rejects an unreadable file before any node starts
    if console:
        if offline:
            raise PclenavError(ErrorCode.BAD_PARAMETER, "--console needs ROS 2; omit --offline.")
        require_ros()
        run_with_console(config)
        return
    offline = offline or bool(find_missing_ros_package())
    observer = run_offline(config) if offline else run_with_ros(config)
    metrics = observer.compute_metrics(targets)

    from pclenav_ros.cli.demo.plot import save_demo_figure
    from pclenav_ros.cli.demo.scan import DemoMosaic
    from pclenav_ros.tilt.metrics import WORKING_RANGE_DEG

    save_demo_figure(figure_path, observer, face, metrics, force)
    controller_status = observer.node_statuses.get("pivot_controller", "silent")
    transport = "offline" if offline else "ros"
    mosaic = observer.mosaic if isinstance(observer.mosaic, DemoMosaic) else None
    metrics |= {
        "mosaic_frames": mosaic.frame_count if mosaic else 0,
        "mosaic_area_mm2": mosaic.area_mm2 if mosaic else 0,
    }
    result = {"transport": transport, **metrics, "controller": controller_status, "picture": str(figure_path)}
    print_result(as_json, result, _SUMMARY_TEMPLATE.format(**result))
    if isinstance(observer.mosaic, PclenavError):
        print_message(f"The scan left no mosaic: {observer.mosaic}")
    if observer.node_states.get("pivot_controller") != "aligned":
        print_message(f"The probe is not aligned; the controller's status is: {controller_status}")
        if metrics["final_tilt_deg"] > WORKING_RANGE_DEG:
            raise typer.Exit(1)
