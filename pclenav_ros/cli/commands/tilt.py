"""pclenav tilt: estimate, train, evaluate and simulate. Commands import lazily, so that --help is fast."""

import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pclenav_ros.cli.commands import rig, tilt_bench
from pclenav_ros.cli.options import ForceOption, JsonOption, ModelOption, SeedOption
from pclenav_ros.cli.output import print_message, print_metrics, print_result, show_progress
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.extras import require_extra

app = typer.Typer(help="Estimate the probe's tilt from pCLE images, and train the network.", no_args_is_help=True)
app.command(name="collect")(rig.run_collect)
app.command(name="adapt")(rig.run_adapt)
app.add_typer(tilt_bench.app, name="bench")
_ESTIMATE_FORMAT = (
    "x {tilt_x_deg:+.2f} (sd {tilt_x_stddev_deg:.2f}) deg, y {tilt_y_deg:+.2f} (sd {tilt_y_stddev_deg:.2f}) deg, "
    "gap {gap_um:.0f} (sd {gap_stddev_um:.0f}) um"
)


class TiltPresetName(StrEnum):
    field = "field"
    compact = "compact"
    paper = "paper"


class AblatedComponent(StrEnum):
    fourier = "fourier"
    attention = "attention"
    blur = "blur"


@app.command(name="estimate")
def run_estimate(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Images, videos, .mkt files, directories or bags.")
    ],
    model: ModelOption = None,
    image_topic: Annotated[str | None, typer.Option(help="A bag's image topic. Default: pcle/image_raw.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Print both tilt angles and the gap for each video frame, with their standard deviations."""
    from pclenav_ros.formats.frame_inputs import list_frame_sources, read_video_frames
    from pclenav_ros.formats.tilt_model import read_tilt_model
    from pclenav_ros.tilt.estimate import TiltEstimate

    files = [file for path in inputs for file in list_frame_sources(path)]
    tilt_model = read_tilt_model(model)
    has_unreadable_file = False
    for file in files:
        estimator = tilt_model.estimator.fork()
        try:
            for frame_index, image, stamp_s in read_video_frames(file, image_topic):
                start_s = time.perf_counter()
                tilt = TiltEstimate(error=image) if isinstance(image, PclenavError) else estimator.estimate_tilt(image)
                record = {
                    "file": str(file),
                    "frame": frame_index,
                    **({} if stamp_s is None else {"stamp_s": stamp_s}),
                    **tilt.to_dict(),
                    "seconds": time.perf_counter() - start_s,
                }
                text = _ESTIMATE_FORMAT.format(**record) if tilt.valid else f"invalid ({tilt.error})"
                print_result(as_json, record, f"{file} [{frame_index}]: {text}")
        except PclenavError as error:
            print_message(f"pclenav: {error}")
            has_unreadable_file = True
    if has_unreadable_file:
        raise typer.Exit(2)


@app.command(name="train")
def run_train(
    dataset: Annotated[Path, typer.Argument(help="A directory of images with labels.csv.")],
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    preset: Annotated[
        TiltPresetName, typer.Option(help="pclenav's network (field), or the published one at two sizes.")
    ] = TiltPresetName.field,
    minutes: Annotated[float | None, typer.Option(help="Time limit of the training.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Stop after this many passes over the images.")] = None,
    start_from: Annotated[Path | None, typer.Option(help="The initial model. Default: the shipped one.")] = None,
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Start from random weights.")] = False,
    without: Annotated[
        AblatedComponent | None, typer.Option(help="Ablate one component, and start from random weights.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Resume from the model file's checkpoint.")] = False,
    description: Annotated[str, typer.Option(help="A description of the data, stored in the model's provenance.")] = "",
    seed: SeedOption = 0,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train FF-ViT, on a GPU if there is one. Only the field preset has shipped initial weights."""
    if start_from and (from_scratch or without):
        raise PclenavError(
            ErrorCode.BAD_PARAMETER, "--from-scratch and --without start from random weights; remove --start-from."
        )
    require_extra("train", "Training")
    from pclenav_ros.paths import get_shipped_tilt_model_path
    from pclenav_ros.training.tilt_run import TrainingConfig, train_model

    if preset is TiltPresetName.field and not (start_from or from_scratch or without):
        start_from = get_shipped_tilt_model_path()
    config = TrainingConfig(preset.value, minutes, epochs, seed, without.value if without else None)
    with show_progress("Training") as on_progress:
        provenance = train_model(
            dataset,
            out,
            config,
            start_from,
            resume=resume,
            force=force,
            description=description,
            on_progress=on_progress,
        )
    text = f"Wrote {out}. Mean error on held-out sites: {provenance['validation_error_deg']:.2f} deg."
    print_result(as_json, {"model": str(out), **provenance}, text)


@app.command(name="evaluate")
def run_evaluate(
    dataset: Annotated[Path, typer.Argument(help="A directory of images with labels.csv, from held-out sites.")],
    model: ModelOption = None,
    out: Annotated[
        Path | None, typer.Option(help="The plot file. Default: tilt-evaluation.png, numbered if it exists.")
    ] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Print a model's metrics, as the FF-ViT paper defines them, and plot its errors."""
    import numpy as np

    from pclenav_ros.files import find_unused_path
    from pclenav_ros.formats.tilt_dataset import read_labels

    plot_path = find_unused_path(out, "tilt-evaluation.png", force)
    labels = read_labels(dataset)
    from pclenav_ros.formats.tilt_model import read_tilt_model
    from pclenav_ros.tilt.metrics import compute_tilt_metrics
    from pclenav_ros.training.tilt_evaluation import predict_dataset
    from pclenav_ros.visualization.tilt_plots import save_tilt_plots

    estimator = read_tilt_model(model).estimator
    with show_progress("Estimating") as on_progress:
        predictions, stddev = predict_dataset(estimator, labels, on_progress)
    targets = np.array([label.target for label in labels])
    sites = np.array([label.site for label in labels])
    save_tilt_plots(plot_path, predictions, stddev, targets, sites, force)
    print_metrics(as_json, {**compute_tilt_metrics(predictions, stddev, targets, sites), "picture": str(plot_path)})


@app.command(name="simulate")
def run_simulate(
    out: Annotated[Path, typer.Argument(help="The directory to create.")],
    sites: Annotated[
        int, typer.Option(min=1, max=100_000, help="Number of imaging sites, each with its own tissue.")
    ] = 500,
    frames: Annotated[int, typer.Option(min=1, max=1000, help="Number of images for each site.")] = 8,
    seed: SeedOption = 0,
) -> None:
    """Write a labeled data set from the simulated microscope."""
    from pclenav_ros.sim.probe.datasets import write_simulated_dataset

    with show_progress("Simulating") as on_progress:
        write_simulated_dataset(out, sites, frames, seed, on_progress)
