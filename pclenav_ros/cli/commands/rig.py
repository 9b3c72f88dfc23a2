"""The commands that move a lab's robot: commission, tilt collect and tilt adapt."""

import math
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pclenav_ros.cli.options import ForceOption, ImageTopicOption, JsonOption, ModelOption, NamespaceOption, SeedOption
from pclenav_ros.cli.output import print_message, print_result, show_progress
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.extras import require_extra
from pclenav_ros.messages.topics import IMAGE_TOPIC
from pclenav_ros.threads import use_one_thread

if TYPE_CHECKING:
    from pclenav_ros.commissioning.record import CommissioningRecord
    from pclenav_ros.robot.config import RobotState
    from pclenav_ros.ros.live_robot import LiveRobot

Yes = Annotated[bool, typer.Option("--yes", help="Confirm the motion without a prompt.")]
SettleTime = Annotated[float, typer.Option(help="Minimum wait after a move. The video's delay is measured.")]
MaxTilt = Annotated[float, typer.Option("--max-deg", min=0.5, max=10, help="The largest tilt, in each direction.")]


def run_commission(
    out: Annotated[Path, typer.Option(help="The record to write.")] = Path("commissioning.json"),
    namespace: NamespaceOption = "",
    settle_s: SettleTime = 0.1,
    yes: Yes = False,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Measure a running rig's camera, optics and tilt model, and verify that the controller converges on it."""
    use_one_thread()
    from pclenav_ros.commissioning.procedure import TRIAL_TILT_DEG, commission_rig
    from pclenav_ros.commissioning.site_survey import MAX_TRAVEL_UM
    from pclenav_ros.files import check_output
    from pclenav_ros.formats.json_record import write_record

    check_output(out, force)
    motion = (
        f"align the probe, rotate it by up to {TRIAL_TILT_DEG:g} deg from there, retract it, and translate it by "
        f"{MAX_TRAVEL_UM:g} um along the sample"
    )
    with (
        _connect_and_confirm(namespace, settle_s, None, motion, yes) as (robot, state),
        show_progress("Commissioning") as on_progress,
        robot.open_session() as session,
    ):
        record = commission_rig(session, state.rig, robot.model_sha256, on_progress)
    write_record(out, record, force)
    fields = {"record": str(out), "passed": not record.fault, **record.model_dump(mode="json")}
    print_result(as_json, fields, "\n".join([*_format_record(record), f"Record: {out}"]))
    if record.fault:
        raise typer.Exit(1)


def run_collect(
    dataset: Annotated[Path, typer.Argument(help="The directory to create, or to add one site to.")],
    max_tilt_deg: MaxTilt = 10.0,
    gap_um: Annotated[float, typer.Option(min=0, max=200, help="The gap at the start.")] = 20.0,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the interrupted site.")] = False,
    image_topic: ImageTopicOption = IMAGE_TOPIC,
    namespace: NamespaceOption = "",
    settle_s: SettleTime = 0.2,
    yes: Yes = False,
    as_json: JsonOption = False,
) -> None:
    """Sweep tilt and gap at one site of a running rig. Start with the probe perpendicular to the tissue."""
    use_one_thread()
    from pclenav_ros.training.collection.manual import ManualCollection

    if math.isnan(max_tilt_deg + gap_um):
        raise PclenavError(ErrorCode.BAD_PARAMETER, "--max-deg and --gap-um must not be NaN.")
    collection = ManualCollection(dataset, resume)
    motion = f"translate and retract the probe, and rotate it by {max_tilt_deg:g} deg in each direction"
    if resume:
        motion = f"return to the interrupted site, {motion}"
    with (
        _connect_and_confirm(namespace, settle_s, image_topic, motion, yes) as (robot, state),
        show_progress("Collecting") as on_progress,
    ):
        site, frame_count = collection.collect_site(
            robot.open_session, state.rig, state.settings, max_tilt_deg, gap_um, on_progress
        )
    text = f"Site {site} of {dataset} has {frame_count} frames. Move to another site, align the probe, and repeat."
    print_result(as_json, {"dataset": str(dataset), "site": site, "frames": frame_count}, text)


def run_adapt(
    dataset: Annotated[Path, typer.Argument(help="The directory to create, or to add the sites to.")],
    out: Annotated[Path, typer.Option(help="The model file to write, if the fine-tuned model is better.")],
    site_count: Annotated[int, typer.Option("--sites", min=0, max=200, help="Sites to visit. 0: only train.")] = 16,
    minutes: Annotated[float, typer.Option(min=0.1, max=10_000, help="Maximum training time.")] = 10.0,
    max_tilt_deg: MaxTilt = 6.0,
    model: ModelOption = None,
    image_topic: ImageTopicOption = IMAGE_TOPIC,
    namespace: NamespaceOption = "",
    settle_s: SettleTime = 0.1,
    seed: SeedOption = 0,
    yes: Yes = False,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Collect labeled sites without manual alignment, fine-tune the model, and keep it if it is better."""
    require_extra("train", "Fine-tuning")
    from pclenav_ros.files import check_output
    from pclenav_ros.formats.tilt_model import read_tilt_model
    from pclenav_ros.training.collection.automatic import collect_sites
    from pclenav_ros.training.collection.dataset_directory import DatasetDirectory
    from pclenav_ros.training.fine_tuning import MIN_SITE_COUNT, fine_tune_if_better

    if math.isnan(max_tilt_deg + minutes):
        raise PclenavError(ErrorCode.BAD_PARAMETER, "--max-deg and --minutes must not be NaN.")
    check_output(out, force)
    read_tilt_model(model)
    directory = DatasetDirectory(dataset)
    if (total_count := len(directory.site_names) + site_count) < MIN_SITE_COUNT:
        raise PclenavError(
            ErrorCode.BAD_PARAMETER, f"--sites gives {total_count} sites in all (minimum {MIN_SITE_COUNT})."
        )
    if site_count:
        side_count = math.ceil(math.sqrt(site_count))
        motion = (
            f"visit {site_count} sites in a square of {side_count} by {side_count} fields of view about the tip, "
            f"rotating the probe by up to {max_tilt_deg:g} deg at each. max_excursion_um applies to each move"
        )
        with (
            _connect_and_confirm(namespace, settle_s, image_topic, motion, yes) as (robot, _),
            show_progress("Collecting") as on_progress,
        ):
            collect_sites(robot.open_session, directory, site_count, max_tilt_deg, seed, on_progress)
    with show_progress("Training") as on_progress:
        result = fine_tune_if_better(dataset, out, model, minutes, seed, force, on_progress)
    outcome_text = (
        f"Wrote {out}. Commission the rig with it." if result.is_kept else "It is not better, and was not written."
    )
    text = (
        f"On {result.held_out_site_count} held-out sites the fine-tuned model has an error of "
        f"{result.tuned_error_deg:.2f} deg, against {result.initial_error_deg:.2f} before. {outcome_text}"
    )
    fields = {"model": str(out) if result.is_kept else None, "sites": len(directory.site_names), **asdict(result)}
    print_result(as_json, fields, text)
    if not result.is_kept:
        raise typer.Exit(1)


def confirm_motion(question: str, is_confirmed: bool) -> None:
    if not (is_confirmed or (sys.stdin.isatty() and typer.confirm(question, err=True))):
        raise PclenavError(ErrorCode.DISARMED, "The motion was not confirmed. Answer y at a terminal, or pass --yes.")


@contextmanager
def _connect_and_confirm(
    namespace: str, settle_s: float, image_topic: str | None, motion: str, is_confirmed: bool
) -> Iterator[tuple["LiveRobot", "RobotState"]]:
    from pclenav_ros.bringup.processes import require_ros
    from pclenav_ros.control.config import ControllerConfig

    config = ControllerConfig.parse({"settle_s": settle_s})
    require_ros()
    from pclenav_ros.ros.live_robot import connect_to_robot

    with connect_to_robot(namespace, config, image_topic) as robot:
        state = robot.wait_for_robot()
        print_message(f"This will move the robot ({state.rig}): it will {motion}. Ctrl-C stops it.")
        confirm_motion("Is the probe on a test sample, with clearance for that motion?", is_confirmed)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        yield robot, state


def _format_record(record: "CommissioningRecord") -> list[str]:
    rows = {}
    if mount := record.mount:
        right = [round(value, 3) + 0.0 for value in mount.image_right]
        rows["image right"] = f"{right}, {'mirrored' if mount.image_mirrored else 'not mirrored'}"
    if record.tip_error_mm:
        rows["tip error"] = f"{record.tip_error_mm} mm"
    if response := record.response:
        rows["video delay"] = f"{1000 * response.video_delay_s:.0f} ms"
        rows["depth of focus"] = f"{response.depth_of_focus_um:.0f} um"
        rows["working gap"] = f"{response.working_gap_um:.0f} um"
        rows["check retraction"] = f"{response.check_retreat_um:.0f} um"
        rows["tilt gain"] = f"{response.tilt_gain:.2f}"
        rows["gap gain"] = f"{response.gap_gain:.2f}" if response.gap_gain else "none: the gap is not monitored at rest"
    if record.trial_errors_deg:
        rows["trial errors"] = f"{', '.join(map(str, record.trial_errors_deg))} deg"
    heading = f"Commissioning failed: {record.fault}" if record.fault else "Commissioning passed."
    return [heading, *(f"  {name:17}{value}" for name, value in rows.items())]
