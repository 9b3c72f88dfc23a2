"""pclenav train-refiner."""

from pathlib import Path
from typing import Annotated

import typer

from pclenav_ros.cli.options import ForceOption, JsonOption, SeedOption
from pclenav_ros.cli.output import print_result, show_progress
from pclenav_ros.extras import require_extra
from pclenav_ros.files import check_output
from pclenav_ros.threads import use_one_thread


def run_train_refiner(
    output_path: Annotated[Path, typer.Option("--out", help="The safetensors file to write.")],
    faces: Annotated[int, typer.Option(min=1, max=2000, help="Random synthetic faces to train on.")] = 200,
    steps: Annotated[int, typer.Option(min=10, max=1_000_000, help="Optimizer steps.")] = 1500,
    seed: SeedOption = 0,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train the refinement network that works on any face. The defaults reproduce models/refiner.safetensors."""
    require_extra("train", "Training the refinement network")
    check_output(output_path, force)
    use_one_thread()
    from pclenav_ros.training.general_refinement import train_general_refiner, write_general_refiner

    with show_progress("Training the refinement network") as on_progress:
        weights = train_general_refiner(faces, steps, seed, on_progress)
    write_general_refiner(output_path, weights, force)
    print_result(as_json, {"model": str(output_path)}, f"Wrote {output_path}.")
