"""pclenav tilt bench: the probe pipeline's benchmarks. All but speed and peer are simulated."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pclenav_ros.cli.options import JsonOption, MicroscopeOption, ModelOption, SeedOption
from pclenav_ros.cli.output import print_metrics, show_progress
from pclenav_ros.extras import require_extra
from pclenav_ros.threads import use_one_thread

if TYPE_CHECKING:
    from pclenav_ros.bench.simulated_labs import BenchmarkSetup
    from pclenav_ros.geometry.transforms import Array

app = typer.Typer(help="Measure the estimator and the control loop.", no_args_is_help=True)
TexturesArgument = Annotated[
    list[Path] | None, typer.Argument(help="Tissue images, used cyclically. Default: generated.")
]
CountOption = Annotated[int, typer.Option(min=1, max=100_000, help="The number of runs.")]
SingleFramesOption = Annotated[bool, typer.Option("--single-frames", help="Run the controller without checks.")]
AnyOpticsOption = Annotated[bool, typer.Option("--any-optics", help="Draw random optics for the built-in microscope.")]
VideoDelayOption = Annotated[float, typer.Option(help="Time from an exposure to the stamp of its image.")]
BreathingOption = Annotated[float, typer.Option(help="Half of the tissue's axial motion, peak to peak.")]
LateralFractionOption = Annotated[float, typer.Option(help="Lateral breathing motion, relative to the axial.")]
WaveformsOption = Annotated[list[Path] | None, typer.Option(help="Recorded breathing, used cyclically.")]
_PULSE_FRACTION = 0.1


@app.command(name="loops")
def run_loops(
    textures: TexturesArgument = None,
    count: CountOption = 200,
    breathing_um: BreathingOption = 0.0,
    single_frames: SingleFramesOption = False,
    microscope: MicroscopeOption = None,
    any_optics: AnyOpticsOption = False,
    video_delay_s: VideoDelayOption = 0.0,
    model: ModelOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Commission a probe on one site and align it from 5 to 10 degrees on five others, for as many probes as needed."""
    scene = {"microscope": microscope, "any_optics": any_optics, "video_delay_s": video_delay_s, "seed": seed}
    setup = _load_setup(model, textures, scene | {"breathing_um": breathing_um})
    from pclenav_ros.bench.loops import run_loop_benchmark
    from pclenav_ros.control.config import ControllerConfig

    with show_progress("Simulating") as on_progress:
        results = run_loop_benchmark(setup, count, ControllerConfig(check=not single_frames), on_progress)
    print_metrics(as_json, {"simulation": True, **results})


@app.command(name="scans")
def run_scans(
    textures: TexturesArgument = None,
    count: CountOption = 20,
    single_frames: SingleFramesOption = False,
    microscope: MicroscopeOption = None,
    any_optics: AnyOpticsOption = False,
    video_delay_s: VideoDelayOption = 0.0,
    model: ModelOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Scan 3 mm across the apex of a dome of 15 mm radius, and 0.4 mm over flat tissue."""
    scene = {"microscope": microscope, "any_optics": any_optics, "video_delay_s": video_delay_s, "seed": seed}
    setup = _load_setup(model, textures, scene)
    from pclenav_ros.bench.scans import run_scan_benchmark
    from pclenav_ros.control.config import ControllerConfig

    with show_progress("Simulating") as on_progress:
        results = run_scan_benchmark(setup, count, ControllerConfig(check=not single_frames), on_progress)
    print_metrics(as_json, {"simulation": True, **results})


@app.command(name="breathing")
def run_breathing(
    textures: TexturesArgument = None,
    count: CountOption = 100,
    breathing_um: BreathingOption = 50.0,
    waveform: WaveformsOption = None,
    lateral_fraction: LateralFractionOption = 0.2,
    microscope: MicroscopeOption = None,
    video_delay_s: VideoDelayOption = 0.0,
    model: ModelOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Align from 5 to 10 degrees on breathing tissue with a pulse, and follow it for a minute."""
    scene = {"microscope": microscope, "video_delay_s": video_delay_s, "seed": seed, "pulse_fraction": _PULSE_FRACTION}
    setup = _load_setup(model, textures, scene | {"breathing_um": breathing_um, "lateral_fraction": lateral_fraction})
    from pclenav_ros.bench.breathing import run_breathing_benchmark
    from pclenav_ros.control.config import ControllerConfig

    with show_progress("Simulating") as on_progress:
        results = run_breathing_benchmark(setup, waveform or [], count, ControllerConfig(), on_progress)
    print_metrics(as_json, {"simulation": True, **results})


@app.command(name="areas")
def run_areas(
    textures: TexturesArgument = None,
    count: CountOption = 5,
    pattern: Annotated[str, typer.Option(help="spiral or raster.")] = "spiral",
    dome_radius_mm: Annotated[float | None, typer.Option(help="Default: flat tissue.")] = None,
    drag_um: Annotated[float, typer.Option(help="How far the probe drags the tissue before it slips.")] = 0.0,
    breathing_um: BreathingOption = 0.0,
    waveform: WaveformsOption = None,
    lateral_fraction: LateralFractionOption = 0.2,
    microscope: MicroscopeOption = None,
    video_delay_s: VideoDelayOption = 0.0,
    model: ModelOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Scan 3 x 3 mm, and measure the coverage and the rate."""
    scene = {"microscope": microscope, "video_delay_s": video_delay_s, "seed": seed}
    scene |= {"breathing_um": breathing_um, "lateral_fraction": lateral_fraction, "pulse_fraction": _PULSE_FRACTION}
    setup = _load_setup(model, textures, scene | {"dome_radius_mm": dome_radius_mm, "drag_um": drag_um})
    from pclenav_ros.bench.areas import run_area_benchmark
    from pclenav_ros.control.config import ControllerConfig
    from pclenav_ros.control.scanning.request import ScanRequest

    request = ScanRequest.parse({"width_mm": 3, "height_mm": 3, "pattern": pattern})
    with show_progress("Simulating") as on_progress:
        results = run_area_benchmark(setup, request, waveform or [], count, ControllerConfig(), on_progress)
    print_metrics(as_json, {"simulation": True, **results})


@app.command(name="cameras")
def run_cameras(
    textures: TexturesArgument = None,
    count: CountOption = 40,
    microscope: MicroscopeOption = None,
    any_optics: AnyOpticsOption = False,
    video_delay_s: VideoDelayOption = 0.0,
    model: ModelOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Commission rigs whose camera is rotated and mirrored at random."""
    scene = {"microscope": microscope, "any_optics": any_optics, "video_delay_s": video_delay_s, "seed": seed}
    setup = _load_setup(model, textures, scene)
    from pclenav_ros.bench.cameras import run_commissioning_benchmark

    with show_progress("Simulating") as on_progress:
        results = run_commissioning_benchmark(setup, count, on_progress)
    print_metrics(as_json, {"simulation": True, **results})


@app.command(name="speed")
def run_speed(
    model: ModelOption = None,
    pixels: Annotated[int, typer.Option(min=128, max=4096)] = 512,
    as_json: JsonOption = False,
) -> None:
    """Measure a model's latency, and that of the paper's network in eager PyTorch and on the fastest runtime."""
    require_extra("train", "This benchmark")
    from pclenav_ros.bench.speed import run_speed_benchmark
    from pclenav_ros.formats.tilt_model import read_tilt_model

    print_metrics(as_json, run_speed_benchmark(read_tilt_model(model).estimator.estimate_tilt, pixels))


@app.command(name="peer")
def run_peer(
    dataset: Annotated[Path, typer.Argument(help="The data set to train on.")],
    tests: Annotated[list[Path], typer.Argument(help="The data sets to evaluate on.")],
    weights: Annotated[Path, typer.Option(help="model.safetensors of timm/resnet18.a1_in1k.")],
    core_minutes: Annotated[
        float, typer.Option(min=0.01, max=1e5, help="Training budget: minutes times CPU cores.")
    ] = 20.0,
    as_json: JsonOption = False,
) -> None:
    """Fine-tune an ImageNet ResNet-18 on whole frames, and print the same metrics as tilt evaluate."""
    use_one_thread()
    require_extra("train", "This benchmark")
    import numpy as np

    from pclenav_ros.bench.resnet import fine_tune_resnet, load_imagenet_resnet, predict_tilts_deg, resize_for_resnet
    from pclenav_ros.files import check_input
    from pclenav_ros.formats.images import read_image
    from pclenav_ros.formats.tilt_dataset import read_labels
    from pclenav_ros.tilt.metrics import compute_tilt_metrics

    def load_dataset(directory: Path) -> tuple["Array", "Array", "Array"]:
        """Return the resized images, their targets and their site names."""
        labels = read_labels(directory)
        images = np.array([resize_for_resnet(read_image(label.file)) for label in labels])
        targets = np.array([label.target for label in labels], np.float32)
        return images, targets, np.array([label.site for label in labels])

    check_input(weights, limit_mb=200)
    network = load_imagenet_resnet(weights)
    training_images, training_targets, _ = load_dataset(dataset)
    test_datasets = [load_dataset(directory) for directory in tests]
    with show_progress("Training") as on_progress:
        fine_tune_resnet(network, training_images, training_targets[:, :2], 60 * core_minutes, on_progress)
    for directory, (images, targets, sites) in zip(tests, test_datasets, strict=True):
        predictions = np.c_[predict_tilts_deg(network, images), np.full(len(images), np.nan)]
        metrics = compute_tilt_metrics(predictions, np.nan * predictions, targets, sites)
        print_metrics(as_json, {"dataset": str(directory), **metrics})


def _load_setup(model: Path | None, texture_paths: list[Path] | None, scene_values: dict[str, Any]) -> "BenchmarkSetup":
    use_one_thread()
    from pclenav_ros.bench.simulated_labs import BenchmarkSetup
    from pclenav_ros.formats.images import read_texture
    from pclenav_ros.formats.tilt_model import read_tilt_model
    from pclenav_ros.sim.probe.scene import Scene

    textures = [read_texture(path) for path in texture_paths or []]
    return BenchmarkSetup(read_tilt_model(model).estimator, Scene.parse(scene_values), textures)
