"""Progress reporting from library code."""

from collections.abc import Callable

type ProgressCallback = Callable[[float, str], None]  # the fraction done, from 0 to 1, and a status message


def ignore_progress(_fraction: float, _message: str) -> None:
    """Serve as the default `ProgressCallback`."""


def scale_progress(on_progress: ProgressCallback, start: float, stop: float) -> ProgressCallback:
    """Return a callback for one stage, which maps its 0 to 1 onto `start` to `stop` of `on_progress`."""
    return lambda fraction, message: on_progress(start + (stop - start) * fraction, message)
