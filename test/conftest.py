import gc
import os
from pathlib import Path

from pclenav_ros.threads import use_one_thread

use_one_thread()

import numpy as np  # noqa: E402
import pytest  # noqa: E402
from command import run_command  # noqa: E402
from hypothesis import settings  # noqa: E402

from pclenav_ros.formats.case import read_case  # noqa: E402
from pclenav_ros.formats.tilt_model import read_tilt_model  # noqa: E402
from pclenav_ros.paths import get_shipped_case_path  # noqa: E402
from pclenav_ros.sim.probe.closed_loop import MOUNT  # noqa: E402

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def has_deadlines(item):
    return item.path.is_relative_to(Path(__file__).with_name("ros")) or item.get_closest_marker("realtime") is not None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Put the tests with wall-clock deadlines into one xdist group, so that one worker runs them in sequence.

    A shared computer can suspend any process for longer than a watchdog's timeout, so such a test is repeated up
    to twice if its failure names a watchdog's error code. The summary lists every repeat.
    """
    for item in filter(has_deadlines, items):
        item.add_marker(pytest.mark.xdist_group("realtime"))
        item.add_marker(pytest.mark.flaky(reruns=2, only_rerun="command_silent|link_lost|stale_input"))


def pytest_runtest_setup(item):
    if "PYTEST_XDIST_WORKER" in os.environ and not has_deadlines(item):
        os.setpriority(os.PRIO_PROCESS, 0, 19)  # leave the CPU to the tests with deadlines


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Exclude the existing objects from garbage collection in a test with deadlines.

    The device doubles and the test's node run in this process. A full collection of its heap blocks them for 0.3 s,
    which exceeds the driver's reply timeout and its watchdog timeout.
    """
    if has_deadlines(item):
        gc.freeze()
    return (yield)


@pytest.fixture(autouse=True)
def records(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("records")
    monkeypatch.setenv("PCLENAV_RECORDS", str(directory))
    monkeypatch.setenv("PCLENAV_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    return directory


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


@pytest.fixture(scope="session")
def case():
    return read_case(get_shipped_case_path())


@pytest.fixture(scope="session")
def model():
    return read_tilt_model()


@pytest.fixture(scope="session")
def estimate(model):
    return model.estimator.estimate_tilt


@pytest.fixture
def mount():
    return MOUNT


@pytest.fixture(scope="session")
def shared():
    """Return the directory of public data and independent simulators, which are outside the repository."""
    directory = Path(__file__).resolve().parents[2] / "shared"
    if not (directory / "data").is_dir():
        pytest.skip("no ../shared directory beside the checkout")
    return directory


@pytest.fixture
def pclenav(tmp_path):
    """Return a function that runs the command in a separate process, with `tmp_path` as its working directory."""

    def run_pclenav(*arguments):
        result = run_command(tmp_path, *arguments)
        assert "Traceback" not in result.stderr
        return result

    return run_pclenav
