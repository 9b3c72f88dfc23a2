"""pclenav calibrate-tip and calibrate-base."""

from pathlib import Path
from typing import Annotated

import typer

from pclenav_ros.cli.options import ForceOption, JsonOption
from pclenav_ros.cli.output import print_result
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_output
from pclenav_ros.messages.topics import MEASURED_POSE_TOPIC

_RecordOption = Annotated[Path | None, typer.Option("--out", help="The calibration record to write.")]
_POSES_HELP = "A bag; a PLUS, NDI or Motive log; or 4x4 matrices as text, in mm."


def calibrate_tip(
    poses: Annotated[Path, typer.Argument(help=_POSES_HELP)],
    tool: Annotated[str | None, typer.Option(help="The tool's name or topic, or a part of it.")] = None,
    output_path: _RecordOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Find a tool's tip and shaft in its marker's frame, from poses that pivot about it."""
    from pclenav_ros.formats.json_record import write_record
    from pclenav_ros.formats.tracker_logs import DEFAULT_POINTER_NAMES, read_tracks, select_tool
    from pclenav_ros.tracking import pivot_calibration

    if output_path:
        check_output(output_path, force)
    trajectories = read_tracks(poses)
    trajectory = trajectories[select_tool(trajectories, tool, "--tool", DEFAULT_POINTER_NAMES)]
    calibration = pivot_calibration.calibrate_tip(trajectory.select_valid_poses().poses)
    if output_path:
        write_record(output_path, calibration, force)
    coordinates = ", ".join(f"{value:.2f}" for value in calibration.tip_mm)
    text = (
        f"tip_mm [{coordinates}], with a standard deviation of {calibration.stddev_mm:.2f} mm. "
        f"Residual {calibration.rms_mm:.2f} mm RMS; {calibration.outliers} of {calibration.poses} poses are outliers.\n"
        f"{calibration.describe_direction()}"
    )
    print_result(as_json, calibration.model_dump(mode="json"), text)


def calibrate_base(
    poses: Annotated[Path, typer.Argument(help=f"The poses of the marker on the platform. {_POSES_HELP}")],
    robot: Annotated[
        Path | None, typer.Option(help="The platform's poses in the base's frame, unless POSES is a bag with them.")
    ] = None,
    tool: Annotated[str | None, typer.Option(help="The name of the marker on the platform.")] = None,
    marker: Annotated[
        str | None, typer.Option(help="The name of the marker on the base, unless POSES are in its frame.")
    ] = None,
    output_path: _RecordOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Find the robot's base in the frame of a marker on it, from poses of a second marker on the platform."""
    from pclenav_ros.formats.json_record import write_record
    from pclenav_ros.formats.tracker_logs import DEFAULT_POINTER_NAMES, read_tracks, select_tool
    from pclenav_ros.tracking import hand_eye_calibration
    from pclenav_ros.tracking.trajectory import pair_hand_eye_poses

    if output_path:
        check_output(output_path, force)
    trajectories = read_tracks(poses)
    robot_trajectories = read_tracks(robot) if robot else trajectories
    platform_name = select_tool(
        robot_trajectories, None if robot else MEASURED_POSE_TOPIC, "--robot", [MEASURED_POSE_TOPIC]
    )
    platform = robot_trajectories.pop(platform_name)
    base_marker = trajectories.pop(select_tool(trajectories, marker, "--marker")) if marker else None
    if not marker and len(trajectories) > 1:
        raise PclenavError(
            ErrorCode.BAD_PARAMETER,
            f"The recording has {', '.join(map(repr, trajectories))}; name the base's marker with --marker.",
        )
    platform_marker = trajectories[select_tool(trajectories, tool, "--tool", DEFAULT_POINTER_NAMES)]
    calibration = hand_eye_calibration.calibrate_base(*pair_hand_eye_poses(platform, platform_marker, base_marker))
    if output_path:
        write_record(output_path, calibration, force)
    text = (
        f"From {calibration.poses} poses, with residuals of {calibration.rms_mm:.2f} mm and {calibration.rms_deg:.2f} "
        f"deg RMS. The 95 % error bound at the platform is {calibration.bound_mm:.2f} mm."
    )
    print_result(as_json, calibration.model_dump(mode="json"), text)
