"""The pclenav command."""

import gc
import sys
from typing import Annotated

import typer

from pclenav_ros import __version__
from pclenav_ros.cli.commands import (
    bench,
    calibrate,
    cases,
    console,
    demo,
    doctor,
    inspect,
    mosaic,
    records,
    register,
    replay,
    rig,
    scan,
    tilt,
    train_refiner,
)
from pclenav_ros.cli.output import print_message
from pclenav_ros.errors import PclenavError
from pclenav_ros.startup import reduce_import_time
from pclenav_ros.threads import disable_spin_waiting

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command(name="demo")(demo.run_demo)
app.command(name="console")(console.run_console)
app.command(name="doctor")(doctor.run_doctor)
app.command(name="inspect")(inspect.run_inspect)
app.command(name="skin")(cases.run_skin)
app.command(name="prepare")(cases.run_prepare)
app.command(name="phantom")(cases.run_phantom)
app.command(name="register")(register.run_register)
app.command(name="train-refiner")(train_refiner.run_train_refiner)
app.command(name="calibrate-tip")(calibrate.calibrate_tip)
app.command(name="calibrate-base")(calibrate.calibrate_base)
app.command(name="report")(records.run_report)
app.command(name="export")(records.run_export)
app.command(name="replay")(replay.run_replay)
app.command(name="bench")(bench.run_bench)
app.command(name="commission")(rig.run_commission)
app.command(name="scan")(scan.run_scan)
app.command(name="mosaic")(mosaic.run_mosaic)
app.add_typer(tilt.app, name="tilt")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(__version__)
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Robot-assisted endomicroscopy and surgical navigation. Research software, not a medical device."""
    reduce_import_time()


def main() -> None:
    disable_spin_waiting()
    try:
        app(prog_name="pclenav")
    except PclenavError as error:
        print_message(f"pclenav: {error}")
        sys.exit(2)
    except ImportError as error:
        print_message(
            f"pclenav: {sys.executable} lacks a library ({error}). ./run installs them; docs/install.md lists them."
        )
        sys.exit(1)
    finally:
        gc.freeze()  # otherwise the interpreter's exit traverses every object of the libraries several times
