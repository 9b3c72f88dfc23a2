"""Benchmark the warning zones: ./run python test/performance/proximity.py latency [SECONDS [HZ]]|distances|approaches

latency     Three tools at 120 Hz, and five structures of 100,000 triangles each, through a live navigation node.
distances   The signed distances to those structures, against a search through all triangles in double precision.
approaches  Whether the warning precedes the true tip's entry, under simulated registration and tracking errors.
"""

import gc
import json
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from pclenav_ros.threads import use_one_thread

use_one_thread()

import numpy as np  # noqa: E402
from shapes import make_sphere, make_torus  # noqa: E402

from pclenav_ros.anatomy.signed_distance import SignedDistanceQuery  # noqa: E402
from pclenav_ros.anatomy.structures import PlannedTrajectory, Structure  # noqa: E402
from pclenav_ros.formats.case import edit_case, read_case  # noqa: E402
from pclenav_ros.geometry.transforms import normalize_vectors  # noqa: E402
from pclenav_ros.paths import get_shipped_case_path  # noqa: E402

RATE_HZ = 120
CENTER_MM = np.array([0.0, -25, -10])
TOOLS = ("pointer", "drill", "suction")


def make_structures():
    meshes = {
        "tumor": make_sphere(CENTER_MM, 8, 159),
        "left eye": make_sphere((32, -60, -5), 12, 159),
        "right eye": make_sphere((-32, -60, -5), 12, 159),
        "left carotid": make_torus((18, -15, -15), 9, 2.5, 224),
        "right carotid": make_torus((-18, -15, -15), 9, 2.5, 224),
    }
    return {name: Structure(mesh) for name, mesh in meshes.items()}


def compute_path_mm(times_s, phase=0.0):
    """Return positions that move through and between the structures at about 25 mm/s."""
    return CENTER_MM + [28, 30, 8] * np.sin(np.outer(times_s, [0.7, 0.9, 1.3]) + phase)


def measure_distances(point_count=150):
    import trimesh

    rng = np.random.default_rng(1)
    errors_mm = []
    inside_count = 0
    for structure in make_structures().values():
        mesh = structure.mesh
        query = SignedDistanceQuery(mesh)
        triangles_mm = mesh.vertices[mesh.triangles]
        centroids_mm = mesh.compute_centroids()
        normals = mesh.compute_area_normals()
        offsets_mm = rng.normal(size=(point_count, 3)) * np.geomspace(0.05, 20, point_count)[:, None]
        for point_mm in rng.choice(mesh.vertices, point_count) + offsets_mm:
            centroid_distances_mm = np.linalg.norm(centroids_mm - point_mm, axis=1)
            (indices,) = np.nonzero(centroid_distances_mm < centroid_distances_mm.min() + 0.5)  # edges are shorter
            closest_mm = trimesh.triangles.closest_point(triangles_mm[indices], np.tile(point_mm, (len(indices), 1)))
            best = np.linalg.norm(closest_mm - point_mm, axis=1).argmin()
            offset_mm = point_mm - closest_mm[best]
            exact_mm = np.copysign(np.linalg.norm(offset_mm), offset_mm @ normals[indices[best]])
            errors_mm.append(abs(query.find_closest_point(point_mm.tolist()).distance_mm - exact_mm))
            inside_count += exact_mm < 0
    return {"points": len(errors_mm), "inside": int(inside_count), "max_error_mm": max(errors_mm)}


def measure_approaches(patient_count=100, approach_count=10, first_seed=5000):
    """Register simulated patients by the live procedure, and move the tip into a sphere at 10 to 50 mm/s."""
    import dataclasses

    from patient_fixture import NavigatorFixture

    from pclenav_ros.errors import PclenavError

    radius_mm = 8
    mesh = make_sphere(CENTER_MM, radius_mm, 40)
    margins_mm = {"margin_2_mm": 2.0, "margin_0_mm": 0.0}
    structures = {name: Structure(mesh, margin_mm) for name, margin_mm in margins_mm.items()}
    case = dataclasses.replace(read_case(get_shipped_case_path()), structures=structures)
    clearances_mm = []  # the true distance when each warning begins
    rejected_count = 0
    seed = first_seed
    while len(clearances_mm) < patient_count * approach_count:
        seed += 1
        rng = np.random.default_rng([seed, 1])
        fixture = NavigatorFixture(case, seed, skin="patient", jitter_mm=0.15)
        try:
            fixture.register_patient()
        except PclenavError:
            rejected_count += 1
            continue
        for direction in normalize_vectors(rng.normal(size=(approach_count, 3))):
            tip_error_mm = rng.normal(0, 0.2, 3)  # of the navigated tool's calibration, as configured
            step_mm = rng.uniform(10, 50) / RATE_HZ
            first_warnings_mm = {}
            for distance_mm in np.arange(9, -3, -step_mm):
                (tip,) = fixture.move_tip([CENTER_MM + (radius_mm + distance_mm) * direction + tip_error_mm])
                for item in tip.structures:
                    if item.is_warning:  # the tip moves on by one sample until the message has arrived
                        first_warnings_mm.setdefault(item.name, distance_mm - step_mm)
                if len(first_warnings_mm) == len(structures):
                    break
            clearances_mm.append([first_warnings_mm.get(name, -3.0) for name in structures])
    results = {
        name: {
            "warned_in_time": int((column > 0).sum()),
            "min_and_median_mm": np.percentile(column, [0, 50]).round(2).tolist(),
        }
        for name, column in zip(structures, np.transpose(clearances_mm), strict=True)
    }
    return {"approaches": len(clearances_mm), "rejected_registrations": rejected_count, **results}


def read_cpu_time_s(pid):
    """Return the time that the process's main thread has run."""
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9


def measure_latency(duration_s=20, rate_hz=RATE_HZ):
    """Time from the publication of each pose to the middleware's reception of its tip and its proximity.

    All four markers of a camera frame are published at once, so the last tool waits for the other two.
    """
    from client import Client
    from geometry_msgs.msg import PoseStamped
    from live_surgeon import LiveSurgeon, make_navigation_specs
    from patient_fixture import TIP_MM
    from pclenav.msg import NavigatedTip, Proximity
    from tracker_drivers import encode_pose

    from pclenav_ros.bringup.processes import start_nodes, use_private_domain
    from pclenav_ros.messages.decode import stamp_to_nanoseconds
    from pclenav_ros.ros.message_queues import take_queued_messages

    parameters = {"pointer_direction": [0.0, 0.0, 1.0]}
    for tool in TOOLS[1:]:
        parameters |= {f"tools.{tool}.marker": f"{tool}/measured_cp", f"tools.{tool}.tip_mm": list(TIP_MM)}
    with tempfile.TemporaryDirectory() as os.environ["PCLENAV_RECORDS"], use_private_domain():
        case_path = Path(os.environ["PCLENAV_RECORDS"], "planned.case")
        trajectories = {"approach": PlannedTrajectory(np.array([0.0, -100, -40]), CENTER_MM)}
        case = edit_case(get_shipped_case_path(), case_path, structures=make_structures(), trajectories=trajectories)
        with start_nodes(make_navigation_specs(case=str(case_path), **parameters)) as (node,):
            client = Client()
            surgeon = LiveSurgeon(client, case)
            pointer_publisher, reference_publisher = surgeon.driver.publishers
            publishers = [reference_publisher, pointer_publisher]
            publishers += [client.create_publisher(PoseStamped, f"{tool}/measured_cp", 100) for tool in TOOLS[1:]]
            client.wait_until(lambda: node.check_running() or surgeon.registrations)
            surgeon.capture_patient()
            surgeon.accept_registration()
            surgeon.timer.cancel()
            frame_count = round(duration_s * rate_hz)
            times_s = np.arange(frame_count) / rate_hz
            paths_mm = [compute_path_mm(times_s, phase) for phase in (0, 2, 4)]
            frames = []
            for index, time_s in enumerate(times_s):
                pairs = [surgeon.compute_poses(path_mm[index], time_s) for path_mm in paths_mm]
                frames.append(
                    [PoseStamped(pose=encode_pose(pose)) for pose in (pairs[0][1], *(pair[0] for pair in pairs))]
                )
            topics = {f"navigation/tools/{tool}/tip": NavigatedTip for tool in TOOLS} | {
                "navigation/proximity": Proximity
            }
            subscriptions = {
                topic: client.create_subscription(message_type, topic, lambda _: None, 3 * frame_count)
                for topic, message_type in topics.items()
            }
            client.spin_for(2)
            gc.disable()
            published_ns = {}
            start_cpu_s = read_cpu_time_s(node.process.pid)
            start_s = time.monotonic()
            for time_s, messages in zip(times_s, frames, strict=True):
                time.sleep(max(0, start_s + time_s - time.monotonic()))
                header = client.make_header("camera")
                for tool, publisher, message in zip(("reference", *TOOLS), publishers, messages, strict=True):
                    message.header = header
                    published_ns[tool, stamp_to_nanoseconds(header.stamp)] = time.time_ns()
                    publisher.publish(message)
            cpu_s = read_cpu_time_s(node.process.pid) - start_cpu_s
            time.sleep(0.5)
            results = {"poses": 3 * frame_count, "node_cpu_ms_per_frame": round(1000 * cpu_s / frame_count, 2)}
            latencies_ms = {"tip": [], "proximity": []}
            for topic, subscription in subscriptions.items():
                for message, info in take_queued_messages(subscription):
                    key = getattr(message, "tool", topic.split("/")[-2]), stamp_to_nanoseconds(message.header.stamp)
                    latencies_ms[topic.split("/")[-1]].append((info["received_timestamp"] - published_ns[key]) / 1e6)
            client.close()
    for name, values in latencies_ms.items():
        results[name] = {
            "count": len(values),
            "percentiles_10_50_90_99_ms": np.percentile(values, [10, 50, 90, 99]).round(2).tolist(),
        }
    return results | {"load_average": os.getloadavg()[0]}


if __name__ == "__main__":
    benchmarks = {"latency": measure_latency, "distances": measure_distances, "approaches": measure_approaches}
    print(json.dumps(benchmarks[sys.argv[1]](*map(int, sys.argv[2:]))))
