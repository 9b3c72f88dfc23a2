"""Run long or fragile jobs in a worker process, so that they cannot delay or crash the console."""

import asyncio
import multiprocessing
import signal
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.progress import ProgressCallback
from pclenav_ros.threads import use_one_thread


async def run_in_worker[T](job: Callable[..., T], on_progress: ProgressCallback | None = None) -> T:
    """Return the result of the picklable `job`, and re-raise its PclenavError. Cancellation kills the worker.

    If `on_progress` is set, `job` receives a keyword argument of that name. Raises NODE_FAILED if the worker exits
    without a result.
    """
    context = multiprocessing.get_context("spawn")  # a fork would inherit the DDS and render threads' locks
    connection, worker_connection = context.Pipe()
    worker = context.Process(target=_run_job, args=(worker_connection, on_progress is not None))
    worker.start()
    worker_connection.close()
    try:
        # The job may exceed the pipe's buffer, so sending blocks until the worker has started.
        await asyncio.to_thread(connection.send, job)
        while True:
            message_type, value = await asyncio.to_thread(connection.recv)
            if message_type == "result":
                return value
            if message_type == "error":
                raise value
            if on_progress:
                on_progress(*value)
    except (EOFError, OSError):
        await asyncio.to_thread(worker.join)
        raise PclenavError(ErrorCode.NODE_FAILED, f"The worker process exited with status {worker.exitcode}.") from None
    finally:
        worker.kill()
        await asyncio.to_thread(worker.join)


def _run_job(connection: Connection, reports_progress: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the console handles Ctrl-C, and kills this process
    use_one_thread()

    def send_progress(*values: Any) -> None:
        connection.send(("progress", values))

    job = connection.recv()
    if reports_progress:
        job = partial(job, on_progress=send_progress)
    try:
        connection.send(("result", job()))
    except PclenavError as error:
        connection.send(("error", error))
