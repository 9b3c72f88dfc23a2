"""Solve registrations in a child process, so that solving delays no tracker sample."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.navigation.live_registration import LiveRegistration, register_live_capture
from pclenav_ros.navigation.procedure import Procedure
from pclenav_ros.registration.capture import Capture
from pclenav_ros.registration.result import AcceptanceCriteria

_TRACING_REQUEST_PERIOD_S = 0.3  # minimum, while a stroke is in progress


class _Request(NamedTuple):
    procedure: Procedure
    revision: int
    future: Future[LiveRegistration]


class RegistrationWorker:
    def __init__(self, case_path: Path, criteria: AcceptanceCriteria) -> None:
        values = criteria.model_dump(include=set(AcceptanceCriteria.model_fields))
        self._criteria = AcceptanceCriteria(**values)  # a node's subclass would need rclpy
        command = [sys.executable, "-m", __name__, str(case_path)]
        # The child exits at the end of its input, so also if this process crashes. Its own session gets no Ctrl-C.
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        self._executor = ThreadPoolExecutor(1)
        self._request: _Request | None = None
        self._request_time_s = 0.0

    def update_procedure(self, procedure: Procedure, steady_s: float) -> None:
        """Deliver a finished solution and request the next, without blocking. Raises NODE_FAILED if the child ended."""
        if (request := self._request) and request.future.done():
            self._request = None
            request.procedure.on_solved(request.revision, request.future.result())
        is_throttled = procedure.is_tracing and steady_s - self._request_time_s < _TRACING_REQUEST_PERIOD_S
        if not (self._request or procedure.is_solved or is_throttled):
            future = self._executor.submit(self._request_solution, procedure.captures.to_capture())
            self._request = _Request(procedure, procedure.revision, future)
            self._request_time_s = steady_s

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._executor.shutdown()

    def _request_solution(self, capture: Capture) -> LiveRegistration:
        assert self._process.stdin
        assert self._process.stdout
        try:
            pickle.dump((capture, self._criteria), self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise PclenavError(
                ErrorCode.NODE_FAILED,
                f"The solver process ended with status {self._process.wait()}; restart the node, and resume.",
            ) from None


def _serve_requests(case_path: Path) -> None:
    os.nice(10)
    response_stream = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library's output must not enter the responses
    from pclenav_ros.formats.case import read_case

    try:
        case = read_case(case_path)
        while True:
            pickle.dump(register_live_capture(case, *pickle.load(sys.stdin.buffer)), response_stream)
            response_stream.flush()
    except (EOFError, BrokenPipeError):
        os._exit(0)
    except PclenavError as error:
        sys.exit(f"solver: {error}")


if __name__ == "__main__":
    _serve_requests(Path(sys.argv[1]))
