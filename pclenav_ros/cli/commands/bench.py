"""pclenav bench."""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pclenav_ros.cli.options import JsonOption, SeedOption
from pclenav_ros.cli.output import print_metrics, print_result, show_progress
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.extras import require_extra
from pclenav_ros.threads import use_one_thread

if TYPE_CHECKING:
    from pclenav_ros.registration.case import Case
    from pclenav_ros.sim.patient.pointer_errors import PointerErrorConfig

_MAX_SLIP_MM = 30


class SkinPresetName(StrEnum):
    phantom = "phantom"
    patient = "patient"


def run_bench(
    case_path: Annotated[Path | None, typer.Option("--case", help="A case file. Default: the synthetic head.")] = None,
    skin: Annotated[
        SkinPresetName, typer.Option(help="The preset of skin softness and deformation.")
    ] = SkinPresetName.patient,
    repeats: Annotated[int, typer.Option(min=2, max=1000, help="Trials of each trace pattern, and loops.")] = 20,
    slip_mm: Annotated[
        tuple[float, float] | None, typer.Option(metavar="MIN MAX", help="Range of the landmark localization error.")
    ] = None,
    faults: Annotated[bool, typer.Option("--faults", help="Also add sag, drift, slips and other errors.")] = False,
    folds: Annotated[bool, typer.Option("--folds", help="Also cross-validate the network; takes minutes.")] = False,
    scan_path: Annotated[
        Path | None, typer.Option("--scan", help="Only time skin extraction on this scan, against scikit-image.")
    ] = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Run the main benchmarks in simulation: registration accuracy, the control loop, speed and biopsies."""
    if slip_mm and not 0 <= slip_mm[0] <= slip_mm[1] <= _MAX_SLIP_MM:
        raise PclenavError(
            ErrorCode.BAD_PARAMETER, f"--slip-mm is {slip_mm}; pass a minimum and a maximum from 0 to {_MAX_SLIP_MM}."
        )
    if scan_path:
        _report_skin_extraction_speed(scan_path, as_json)
        return
    require_extra("train", "The comparison with the paper's network")
    use_one_thread()
    from pclenav_ros.formats.case import read_case
    from pclenav_ros.paths import get_shipped_case_path
    from pclenav_ros.sim.patient.pointer_errors import POINTER_ERROR_PRESETS

    case = read_case(case_path or get_shipped_case_path())
    errors = POINTER_ERROR_PRESETS[skin.value]
    if slip_mm:
        errors = replace(errors, localization_range_mm=slip_mm)
    _report_registration_accuracy(case, errors, skin.value, repeats, seed, as_json)
    if case.face.has_standard_landmarks:
        _report_guidance(case, errors, 5 * repeats, seed, as_json)
    _report_probe_benchmarks(repeats, seed, as_json)
    _report_biopsy_accuracy(case, max(1, repeats // 2), seed, as_json)
    if faults:
        _report_unmodeled_errors(case, errors, repeats, seed, as_json)
    if folds:
        _report_refinement_accuracy(case, seed, as_json)


def _report_skin_extraction_speed(path: Path, as_json: bool) -> None:
    require_extra("bench", "--scan")
    from pclenav_ros.anatomy.volume import Volume
    from pclenav_ros.bench.skin_extraction_speed import run_skin_extraction_benchmark
    from pclenav_ros.formats.anatomy_input import read_anatomy

    anatomy = read_anatomy(path)
    if not isinstance(anatomy, Volume):
        raise PclenavError(ErrorCode.BAD_PARAMETER, f"--scan needs a scan, and {path} is a mesh.")
    print_metrics(as_json, run_skin_extraction_benchmark(anatomy))


def _report_registration_accuracy(
    case: "Case", errors: "PointerErrorConfig", skin_name: str, repeat_count: int, seed: int, as_json: bool
) -> None:
    from pclenav_ros.bench.registration_accuracy import run_registration_benchmark

    with show_progress("Registering") as on_progress:
        records = run_registration_benchmark(case, errors, repeat_count, seed, on_progress)
    if as_json:
        for record in records:
            print_result(True, {"simulation": True, **record}, "")
    else:
        print(f"Simulation: {skin_name} skin, {repeat_count} trials of each pattern.\n\n{_format_methods(records)}")


def _report_guidance(case: "Case", errors: "PointerErrorConfig", trial_count: int, seed: int, as_json: bool) -> None:
    from pclenav_ros.bench.registration_accuracy import run_guidance_benchmark

    if metrics := run_guidance_benchmark(case, errors, trial_count, seed):
        template = "Forehead: {forehead_mm:.2f} mm; with a guided stroke {guided_mm:.2f}, a random one {random_mm:.2f}."
        print_result(as_json, {"simulation": True, "guidance": metrics}, template.format(**metrics))


def _report_probe_benchmarks(repeat_count: int, seed: int, as_json: bool) -> None:
    from pclenav_ros.bench.loops import run_loop_benchmark
    from pclenav_ros.bench.simulated_labs import BenchmarkSetup
    from pclenav_ros.bench.speed import run_speed_benchmark
    from pclenav_ros.control.config import ControllerConfig
    from pclenav_ros.formats.tilt_model import read_tilt_model
    from pclenav_ros.sim.probe.scene import Scene

    estimator = read_tilt_model().estimator
    loops = run_loop_benchmark(BenchmarkSetup(estimator, Scene(seed=seed)), repeat_count, ControllerConfig())
    template = (
        "\n{loops} loops on generated tissue, from 5 to 10 deg: {final_tilt_deg:.2f} deg in {median_s:.1f} s; "
        "{within_range:.0%} inside 1.5 deg."
    )
    print_result(as_json, {"simulation": True, "loops": loops}, template.format(**loops))
    speed = run_speed_benchmark(estimator.estimate_tilt, 512, image_count=repeat_count)
    template = "Image to tilt on one thread: {model_ms:.1f} ms, against {paper_eager_ms:.0f} for the paper's network."
    print_result(as_json, {"speed": speed}, template.format(**speed))


def _report_biopsy_accuracy(case: "Case", procedure_count: int, seed: int, as_json: bool) -> None:
    from pclenav_ros.bench.biopsy_accuracy import BIOPSY_COUNT, simulate_biopsies, summarize_biopsies

    metrics = summarize_biopsies([simulate_biopsies(case, seed + index) for index in range(procedure_count)])
    template = (
        "Biopsies after a head motion, {count} in each of {procedures} procedures ({refused} more were refused): "
        "mean error {mean_error_mm:.2f} mm, and {worst_mean_error_mm:.2f} mm in the worst procedure; "
        "{within_bound:.0%} within their bound (mean {mean_bound_mm:.2f} mm), and at least {least_within_bound} of "
        "{count} in each procedure."
    )
    print_result(as_json, {"simulation": True, "biopsies": metrics}, template.format(count=BIOPSY_COUNT, **metrics))


def _report_unmodeled_errors(
    case: "Case", errors: "PointerErrorConfig", repeat_count: int, seed: int, as_json: bool
) -> None:
    from pclenav_ros.bench.reference_slips import run_slip_benchmark
    from pclenav_ros.bench.registration_accuracy import replace_targets_with_grid
    from pclenav_ros.bench.unmodeled_errors import run_unmodeled_error_benchmark

    for key, run_benchmark in (("faults", run_unmodeled_error_benchmark), ("slips", run_slip_benchmark)):
        if results := run_benchmark(replace_targets_with_grid(case), errors, repeat_count, seed):
            rows = [[name, *(f"{value:.2f}" for value in metrics.values())] for name, metrics in results.items()]
            table = _format_table([key, *results["none"]], rows)
            print_result(as_json, {"simulation": True, key: results}, f"\n{table}")


def _report_refinement_accuracy(case: "Case", seed: int, as_json: bool) -> None:
    require_extra("train", "This benchmark")
    from pclenav_ros.bench.refinement_accuracy import POSE_PARAMETER_NAMES, cross_validate_refiner
    from pclenav_ros.bench.registration_accuracy import replace_targets_with_grid

    with show_progress("Cross-validating") as on_progress:
        metrics = cross_validate_refiner(replace_targets_with_grid(case), seed, on_progress)
    rows = [[name, *(f"{value:.2f}" for value in metrics[name].values())] for name in ("rmse", "rmse_sd", "r2")]
    text = (
        f"\n{_format_table(['network alone', *POSE_PARAMETER_NAMES], rows)}\n\n"
        f"Target error: {metrics['svd_mm']:.2f} mm after SVD, {metrics['network_mm']:.2f} after the network."
    )
    print_result(as_json, {"simulation": True, "folds": metrics}, text)


def _format_methods(records: list[dict[str, Any]]) -> str:
    """Return the table of all methods, and a summary of pclenav's record, which is the last."""
    pclenav = records[-1]
    rows = [
        [
            record["method"],
            *(f"{tre_mm:.2f}" for tre_mm in record["tre_mm"].values()),
            f"{record['surface_mm']:.2f}",
            f"{record['median_ms']:.1f}",
        ]
        for record in records
    ]
    for test_name in pclenav["significance"]["overall"]:
        p_values = (group[test_name] for group in pclenav["significance"].values())
        cells = ("<0.001" if p_value < 0.001 else f"{p_value:.3f}" for p_value in p_values)
        rows.append(["p, ANOVA" if test_name == "anova" else f"p, Tukey against {test_name}", *cells, ""])
    return (
        f"{_format_table(['mean target error, mm', *pclenav['tre_mm'], 'surface', 'ms'], rows)}\n\n"
        f"The bound averages {pclenav['mean_bound_mm']:.2f} mm and covers {pclenav['bound_covers']:.1%} of target "
        f"errors; {pclenav['accepted']:.0%} of trials are accepted."
    )


def _format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a Markdown table with padded columns, which is also readable in a terminal."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
