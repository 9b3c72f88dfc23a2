"""Measure the bound, the verification, the shipped network and the speed on the independent simulator's trials.

Usage: ./run python test/performance/registration_figures.py SHARED_DIRECTORY SEED REPEATS [PART...]
The parts are accuracy, faults, slips, scans and forehead. Times are processor times, in alternating blocks.
"""

import importlib
import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.anatomy.skin_extraction import extract_skin
from pclenav_ros.anatomy.surface import Mesh, SkinSurface
from pclenav_ros.anatomy.volume import Volume
from pclenav_ros.bench import registration_methods as methods
from pclenav_ros.bench.reference_slips import STROKE_POINT_COUNT, evaluate_slips
from pclenav_ros.bench.unmodeled_errors import PERTURBATIONS
from pclenav_ros.formats.anatomy_input import read_anatomy
from pclenav_ros.geometry.polylines import subsample_points
from pclenav_ros.geometry.transforms import transform_points
from pclenav_ros.registration.capture import Capture
from pclenav_ros.registration.case import Case
from pclenav_ros.registration.pipeline import register
from pclenav_ros.registration.skin_uncertainty import ScanProperties
from pclenav_ros.registration.verification import suggest_verification_stroke

HEAD_NAMES = ("adult_ct", "cranium_ct", "adult_mr", "ict")
FAULT_NAMES = ("sag of up to 2 mm", "tip drifts 1.5 mm", "swelling of 2.5 mm")
THICK_SLICE_FACTORS = (1, 3, 5)


class HeadTrials:
    """One head's case and simulated captures, in image coordinates, so that the true transform is the identity."""

    def __init__(self, simulator, directory, rng, repeat_count):
        self.simulator = simulator
        self.directory = directory
        self.rng = rng
        self.repeat_count = repeat_count
        self.head = head = simulator.Head(directory)
        skin = SkinSurface(Mesh(np.array(head.mesh.vertices), np.array(head.mesh.triangles)))
        targets = {f"target{index:02}": position for index, position in enumerate(head.targets())}
        self.case = Case(FaceModel(skin, dict(zip(head.names, head.landmarks, strict=True))), targets)

    def sample_points(self, skin_name, pattern_names=None):
        """Yield the landmarks, the trace and then the suggested verification stroke of each trial."""
        simulator = self.simulator
        stroke = subsample_points(suggest_verification_stroke(self.case.face), STROKE_POINT_COUNT)
        trace_on_skin = simulator.trace_on_skin
        for pattern_name in [*(pattern_names or simulator.PATTERNS)] * self.repeat_count:
            freehand_stroke = stroke + self.rng.normal(0, 2, 3)
            simulator.trace_on_skin = lambda *args, stroke=freehand_stroke: np.vstack([trace_on_skin(*args), stroke])
            points = simulator.touch(self.head, simulator.PATTERNS[pattern_name], simulator.SKINS[skin_name], self.rng)
            simulator.trace_on_skin = trace_on_skin
            yield points[:-STROKE_POINT_COUNT], points[-STROKE_POINT_COUNT:]

    def make_capture(self, points):
        count = len(self.head.names)
        return Capture(dict(zip(self.head.names, points[:count], strict=True)), points[count:])

    def compute_tres_mm(self, pose):
        targets = stack_points(self.case.targets)
        return np.linalg.norm(transform_points(pose, targets) - targets, axis=1)

    def summarize_results(self, results):
        tres_mm = np.array([self.compute_tres_mm(result.image_from_patient) for result in results])
        bounds_mm = np.array([list(result.error_bound_mm.values()) for result in results])
        accepted = np.mean([result.accepted for result in results])
        return {
            "tre": tres_mm.mean(),
            "bound": bounds_mm.mean(),
            "covers": np.mean(tres_mm <= bounds_mm),
            "accepted": accepted,
        }

    def compare_methods(self, captures, method_names):
        """Return each method's mean error and its median time."""
        functions = methods.make_registration_methods(self.case, include_early_stop=True)
        rows = {name: [] for name in method_names}
        for start_index in range(0, len(captures), 10):
            for name in method_names:
                for capture in captures[start_index : start_index + 10]:
                    start_s = time.process_time()
                    pose = functions[name](capture)
                    rows[name].append((1000 * (time.process_time() - start_s), self.compute_tres_mm(pose).mean()))
        times = {f"{name}, ms": np.median(np.array(row)[:, 0]) for name, row in rows.items()}
        return {name: np.mean(np.array(row)[:, 1]) for name, row in rows.items()} | times


def measure_accuracy(trials, skin_name):
    captures = [trials.make_capture(points) for points, _ in trials.sample_points(skin_name)]
    summary = trials.summarize_results([register(trials.case, capture) for capture in captures])
    names = "landmarks only", "landmarks + network", methods.POINT_TO_PLANE_NAME, methods.SMALL_GICP_NAME, "pclenav"
    return {"": summary | trials.compare_methods(captures, names)}


def measure_faults(trials, skin_name):
    point_sets = [points for points, _ in trials.sample_points(skin_name)]
    summaries = {}
    for name in FAULT_NAMES:
        captures = (
            trials.make_capture(PERTURBATIONS[name](points, trials.case.face, trials.rng)) for points in point_sets
        )
        summaries[name] = trials.summarize_results([register(trials.case, capture) for capture in captures])
    return summaries


def measure_slips(trials, skin_name):
    results = [
        (register(trials.case, trials.make_capture(points)), stroke)
        for points, stroke in trials.sample_points(skin_name)
    ]
    accepted = [(result, stroke, np.eye(4)) for result, stroke in results if result.accepted]
    return evaluate_slips(trials.case, accepted, trials.rng)


def measure_scans(trials, skin_name):
    """Register to the skin that pclenav extracts from the scan, also with averaged, thicker slices."""
    if skin_name != "patient" or not (trials.directory / "scan.nii.gz").exists():
        return {}
    scan = read_anatomy(trials.directory / "scan.nii.gz")
    captures = [trials.make_capture(points) for points, _ in trials.sample_points(skin_name)]
    summaries = {}
    for factor in THICK_SLICE_FACTORS:
        slabs = scan.voxels[: len(scan.voxels) // factor * factor].reshape(-1, factor, *scan.voxels.shape[1:])
        fine_from_coarse = np.diag([1.0, 1, factor, 1])
        fine_from_coarse[2, 3] = (factor - 1) / 2
        volume = Volume(slabs.mean(1, dtype=np.float32), scan.lps_from_ijk @ fine_from_coarse)
        extracted = extract_skin(volume)
        case = Case(FaceModel(SkinSurface(extracted.mesh), trials.case.landmarks), trials.case.targets)
        properties = ScanProperties.from_volume(volume, extracted.modality)
        for label, variant in (("as a mesh", case), ("as a scan", replace(case, scan_properties=properties))):
            name = f"{properties.modality}, {volume.spacing[0]:.1f} mm slices, {label}"
            summaries[name] = trials.summarize_results([register(variant, capture) for capture in captures])
    return summaries


def measure_forehead(trials, skin_name):
    captures = [trials.make_capture(points) for points, _ in trials.sample_points(skin_name, ["forehead"])]
    names = [
        f"{prefix}{name}"
        for name in (methods.POINT_TO_POINT_NAME, methods.EARLY_STOP_NAME)
        for prefix in ("", "network + ")
    ]
    return {"": trials.compare_methods(captures, [*names, "pclenav without the network", "pclenav"])}


def print_row(labels, values):
    print(
        json.dumps(
            {"row": " / ".join(filter(None, labels))} | {key: round(float(value), 3) for key, value in values.items()}
        )
    )


if __name__ == "__main__":
    shared, seed, repeat_count, *part_names = sys.argv[1:]
    sys.dont_write_bytecode = True
    sys.path.append(f"{shared}/acceptance")
    simulator = importlib.import_module("registration_trials")
    rng = np.random.default_rng(int(seed))
    heads = {
        name: HeadTrials(simulator, Path(shared, "data/heads", name), rng, int(repeat_count)) for name in HEAD_NAMES
    }
    parts = {
        "accuracy": measure_accuracy,
        "faults": measure_faults,
        "slips": measure_slips,
        "scans": measure_scans,
        "forehead": measure_forehead,
    }
    for part_name in part_names or parts:
        for skin_name in simulator.SKINS:
            by_head = {name: parts[part_name](trials, skin_name) for name, trials in heads.items()}
            if part_name in ("accuracy", "scans"):
                for head_name, summaries in by_head.items():
                    for name, summary in summaries.items():
                        print_row((part_name, skin_name, name, head_name), summary)
            if part_name != "scans":
                for name, summary in by_head[HEAD_NAMES[0]].items():
                    means = {key: np.mean([summaries[name][key] for summaries in by_head.values()]) for key in summary}
                    print_row((part_name, skin_name, name, "all heads"), means)
