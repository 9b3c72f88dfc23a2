"""Replay a bag or a tracker log: the library function behind `pclenav replay`."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from pclenav_ros.files import compute_file_sha256, write_atomically
from pclenav_ros.messages.bag_files import is_bag
from pclenav_ros.messages.bag_reader import BagReader
from pclenav_ros.messages.topics import TILT_TOPIC
from pclenav_ros.replay.baseline import BaselineWriter
from pclenav_ros.replay.config import ReplayConfig, parse_topic_remappings
from pclenav_ros.replay.parallel import replay_in_parallel
from pclenav_ros.replay.result import ReplayResult
from pclenav_ros.replay.runner import ReplayRunner, TiltCallback
from pclenav_ros.replay.tracker_log import convert_tracker_log


def replay_recording(
    path: Path,
    params_files: Sequence[Path] = (),
    remappings: Sequence[str] = (),
    *,
    case: Path | None = None,
    model: Path | None = None,
    commissioning: Path | None = None,
    pointer: str | None = None,
    reference: str | None = None,
    baseline_path: Path | None = None,
    on_tilt: TiltCallback | None = None,
    may_fork: bool = False,
) -> ReplayResult:
    """Recompute the outputs of the bag or tracker log at `path`, and compare them with the recorded ones.

    `pointer` and `reference` select the tools of a log. `on_tilt` receives each estimate if the bag has no recorded
    tilts. The inputs and the new outputs are saved at `baseline_path`. With `may_fork`, a recording of both
    pipelines is replayed in two processes.
    """
    with ExitStack() as stack:
        is_tracker_log = not (path.is_dir() or is_bag(path))
        bag_path = path
        if is_tracker_log:
            bag_path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "log.mcap")
            convert_tracker_log(path, bag_path, params_files, pointer, reference)
        config = ReplayConfig(BagReader(bag_path), params_files, parse_topic_remappings(remappings), is_tracker_log)
        create_runner = partial(ReplayRunner, config, case, model, commissioning)
        has_both_pipelines = config.image_topic and config.tracker_topics and config.find_topic(TILT_TOPIC)
        if may_fork and has_both_pipelines and not baseline_path:
            return replay_in_parallel(create_runner)
        runner = create_runner()
        if on_tilt:
            runner.tilt_callbacks.append(on_tilt)
        if baseline_path:
            case_sha256 = compute_file_sha256(case) if case and runner.navigation else None
            temporary_path = stack.enter_context(write_atomically(baseline_path, replace=False))
            stack.enter_context(closing(BaselineWriter(temporary_path, runner, case_sha256)))
        return runner.replay_bag()
