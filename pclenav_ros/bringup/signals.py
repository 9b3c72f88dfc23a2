"""Stop a process's main loop on a signal."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def handle_stop_signals() -> Iterator[threading.Event]:
    """Yield an event that SIGINT, SIGTERM and SIGHUP set, so that a signal never interrupts a callback."""
    stop_event = threading.Event()
    for signal_number in _SIGNALS:
        signal.signal(signal_number, lambda *_: stop_event.set())
    try:
        yield stop_event
    finally:
        for signal_number in _SIGNALS:  # interpreter shutdown resets Python handlers, but keeps SIG_IGN
            signal.signal(signal_number, signal.SIG_IGN)
