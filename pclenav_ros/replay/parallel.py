"""Replay a bag's probe pipeline in a child process, while this process replays its navigation."""

import itertools
import multiprocessing
import signal
import time
from collections.abc import Callable
from dataclasses import replace
from multiprocessing.connection import Connection

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.replay.result import ReplayResult
from pclenav_ros.replay.runner import Pipeline, ReplayRunner

type RunnerFactory = Callable[[Pipeline], ReplayRunner]

_POLL_INTERVAL = 500  # records between two checks for an error in the child


def replay_in_parallel(create_runner: RunnerFactory) -> ReplayResult:
    """Return the result of one runner for both pipelines. This forks, so the caller must not have started threads."""
    start_s = time.perf_counter()
    context = multiprocessing.get_context("fork")  # a new interpreter would import the libraries again
    connection, child_connection = context.Pipe(duplex=False)
    child = context.Process(target=_replay_probe, args=(create_runner, child_connection))
    child.start()
    child_connection.close()
    probe_results: list[ReplayResult] = []
    record_indices = itertools.count()

    def poll_child(_: object) -> None:
        if not probe_results and next(record_indices) % _POLL_INTERVAL == 0 and connection.poll():
            probe_results.append(_receive_result(connection))

    try:
        runner = create_runner(Pipeline.NAVIGATION)
        runner.on_record = poll_child
        result = runner.replay_bag()
        probe_result = probe_results[0] if probe_results else _receive_result(connection)
    finally:
        child.kill()
        child.join()
        connection.close()
    result.comparisons.tilts = probe_result.comparisons.tilts
    result.comparisons.commands = probe_result.comparisons.commands
    warnings = list(dict.fromkeys([*probe_result.warnings, *result.warnings]))
    return replace(result, warnings=warnings, elapsed_s=time.perf_counter() - start_s)


def _replay_probe(create_runner: RunnerFactory, connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C, and kills this process
    try:
        connection.send(create_runner(Pipeline.PROBE).replay_bag())
    except PclenavError as error:
        connection.send(error)


def _receive_result(connection: Connection) -> ReplayResult:
    try:
        result = connection.recv()
    except EOFError:
        raise PclenavError(ErrorCode.NODE_FAILED, "The process that replays the probe's topics has exited.") from None
    if isinstance(result, PclenavError):
        raise result
    return result
