"""The `pclenav replay` command."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pclenav_ros.cli.options import ForceOption, JsonOption, ModelOption, TrackerOption
from pclenav_ros.cli.output import print_message, print_result
from pclenav_ros.files import check_output, write_atomically
from pclenav_ros.threads import use_one_thread

if TYPE_CHECKING:
    from pclenav_ros.replay.result import ReplayResult
    from pclenav_ros.tilt.estimate import TiltEstimate


def run_replay(
    bag: Annotated[Path, typer.Argument(help="An MCAP or sqlite3 bag, or a PLUS, NDI or Motive log.")],
    case: Annotated[Path | None, typer.Option(help="A case that replaces the recorded one.")] = None,
    model: ModelOption = None,
    commissioning: Annotated[Path | None, typer.Option(help="A record whose gains replace the recorded ones.")] = None,
    tracker: TrackerOption = "",
    params_file: Annotated[Path | None, typer.Option(help="Parameters that override the recorded ones.")] = None,
    topic: Annotated[list[str] | None, typer.Option(help="Remapping: pcle/image_raw:=/cam/image. Repeatable.")] = None,
    pointer: Annotated[str | None, typer.Option(help="The pointer's name in a tracker log.")] = None,
    reference: Annotated[str | None, typer.Option(help="The reference's name in a tracker log.")] = None,
    record: Annotated[Path | None, typer.Option(help="Save the inputs and outputs as a baseline bag.")] = None,
    junit: Annotated[Path | None, typer.Option(help="Write the result as JUnit XML.")] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Recompute a bag's outputs without ROS. Exits 1 if one differs from the recorded output."""
    use_one_thread()
    from pclenav_ros.bringup.node_specs import get_tracker_preset_files
    from pclenav_ros.replay.pipeline import replay_recording

    if junit:
        check_output(junit, force)
    if record:
        check_output(record, replace=False)
    result = replay_recording(
        bag,
        [*get_tracker_preset_files(tracker), *filter(None, [params_file])],
        topic or (),
        case=case,
        model=model,
        commissioning=commissioning,
        pointer=pointer,
        reference=reference,
        baseline_path=record,
        on_tilt=partial(_print_tilt, as_json),
        may_fork=sys.platform == "linux",
    )
    for warning in result.warnings:
        print_message(warning)
    if junit:
        with write_atomically(junit, force) as temporary_path:
            temporary_path.write_bytes(result.to_junit_xml())
    _print_registration(result, as_json)
    _print_comparisons(result, as_json)
    _print_summary(result, as_json)
    if not result.passed:
        raise typer.Exit(1)


def _print_tilt(as_json: bool, image: Any, estimate: "TiltEstimate") -> None:
    from pclenav_ros.messages.decode import stamp_to_seconds

    stamp_s = stamp_to_seconds(image.header.stamp)
    values = estimate.to_dict()
    template = "x {tilt_x_deg:+.2f} deg, y {tilt_y_deg:+.2f} deg" if estimate.valid else "invalid ({reason})"
    print_result(as_json, {"stamp_s": stamp_s, **values}, f"{stamp_s:.3f}: {template.format(**values)}")


def _print_registration(result: "ReplayResult", as_json: bool) -> None:
    from pclenav_ros.cli.commands.register import format_result, make_result_record
    from pclenav_ros.navigation.status import format_instruction

    if result.navigation and (navigator := result.navigation.navigator):
        procedure = navigator.procedure
        landmarks = {name: position.tolist() for name, position in procedure.captures.landmarks.items()}
        record = {"state": procedure.state.value, "landmarks_mm": landmarks}
        title = f"The procedure ends at '{procedure.state.value}' with {len(landmarks)} landmarks"
        if procedure.solution:
            fit = procedure.solution.registration
            print_result(as_json, {**record, **make_result_record(fit)}, format_result(f"{title}. Its fit", fit))
        else:
            print_result(as_json, record, f"{title}. {format_instruction(navigator)}")


def _print_comparisons(result: "ReplayResult", as_json: bool) -> None:
    for comparison in result.comparisons:
        if comparison.is_skipped:
            continue
        values = {
            "output": comparison.topic,
            "recorded": comparison.recorded_count,
            "compared": comparison.compared_count,
            "worst": comparison.max_errors,
            "tolerances": comparison.tolerances,
            "first_difference": result.describe_difference(comparison),
        }
        errors = ", ".join(
            f"{name} {error:.2g} of {comparison.tolerances[name]:g}" for name, error in comparison.max_errors.items()
        )
        print_result(as_json, values, f"{comparison.topic}: {comparison.compared_count} compared; {errors}")


def _print_summary(result: "ReplayResult", as_json: bool) -> None:
    from pclenav_ros.messages.losses import count_losses

    failure = result.first_failure
    difference = result.describe_difference(failure) if failure else None
    if failure:
        summary = f"{'INCOMPLETE' if failure.input_losses else 'DIFFERS'}: {difference}"
    else:
        summary = "Same outputs" if result.compared_count else "No recorded outputs to compare"
    values = {
        "passed": result.passed,
        "compared": result.compared_count,
        "first_difference": difference,
        "lost_messages": count_losses(result.losses),
        "bag_seconds": result.bag_duration_s,
        "seconds": result.elapsed_s,
    }
    print_result(as_json, values, f"{summary}. {result.bag_duration_s:.1f} s replayed in {result.elapsed_s:.1f} s.")
