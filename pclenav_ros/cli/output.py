"""Command output: results go to standard output, and everything else to standard error."""

import json
import math
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pclenav_ros.files import replace_nan_with_none
from pclenav_ros.progress import ProgressCallback


def print_message(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_result(as_json: bool, record: dict[str, Any], text: str) -> None:
    print(json.dumps(replace_nan_with_none(record), allow_nan=False) if as_json else text, flush=True)


def print_metrics(as_json: bool, metrics: Mapping[str, Any]) -> None:
    width = max(map(len, metrics))
    lines = (
        f"{name:{width}}  {f'{value:.3f}' if isinstance(value, float) else value}" for name, value in metrics.items()
    )
    print_result(as_json, dict(metrics), "\n".join(lines))


@contextmanager
def show_progress(title: str, log_every_s: float = 15.0) -> Iterator[ProgressCallback]:
    """Yield a callback that draws a progress bar on a terminal, or else prints a line every `log_every_s`."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

        columns = TextColumn(title), BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
        with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
            task = bar.add_task("", total=1)
            yield lambda fraction, message: bar.update(task, completed=fraction, description=message)
        return

    next_log_s = -math.inf

    def log_progress(fraction: float, message: str) -> None:
        nonlocal next_log_s
        if time.monotonic() >= next_log_s or fraction >= 1:
            next_log_s = time.monotonic() + log_every_s
            print_message(f"{title}: {fraction:.0%} {message}".rstrip())

    yield log_progress
