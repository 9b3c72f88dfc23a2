import asyncio
import multiprocessing
import time
from functools import partial

import pytest
from helpers import assert_raises_code

from pclenav_ros.console.workers import run_in_worker
from pclenav_ros.errors import ErrorCode
from pclenav_ros.records.store import get_procedure_directory


def test_worker_with_failing_job_raises_original_error():
    with assert_raises_code(ErrorCode.BAD_MESSAGE):
        asyncio.run(run_in_worker(partial(get_procedure_directory, "invalid")))


async def start_long_job():
    """Return the job's task and its worker process."""
    earlier_processes = set(multiprocessing.active_children())
    task = asyncio.create_task(run_in_worker(partial(time.sleep, 600)))
    await asyncio.sleep(0.1)
    (worker,) = set(multiprocessing.active_children()) - earlier_processes
    return task, worker


def test_worker_killed_externally_raises_node_failed():
    async def kill_worker():
        task, worker = await start_long_job()
        worker.kill()
        await task

    with assert_raises_code(ErrorCode.NODE_FAILED, "status -9"):
        asyncio.run(kill_worker())


def test_worker_after_cancellation_is_terminated():
    async def cancel_job():
        task, worker = await start_long_job()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return worker

    assert asyncio.run(cancel_job()).exitcode == -9
