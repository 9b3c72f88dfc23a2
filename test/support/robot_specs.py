"""A lab's rig as robot.launch.py starts it, with a test double for the SmarPod and the simulated microscope."""

from doubles import compile_library

from pclenav_ros.bringup.node_specs import NodeSpec, make_robot_specs, make_simulation_specs
from pclenav_ros.commissioning.record import CommissioningRecord
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.formats.json_record import write_record
from pclenav_ros.sim.probe.closed_loop import MOUNT

PROBE = {"tip_mm": "[0, 0, 37.4]", "probe_axis": "[0, 0, 1]"}


def make_lab_specs(driver, record=None, **microscope):
    """Return the specs of the driver, the estimator, the controller and the microscope."""
    specs = make_robot_specs({**PROBE, **{name: str(value) for name, value in driver.items()}}, commissioning=record)
    microscope_spec = NodeSpec("sim_microscope", (), {**MOUNT.model_dump(mode="json"), "seed": 2, **microscope})
    return [*specs, microscope_spec]


def make_ecm_parameters(server):
    return {"backend": "ecm", "address": server.address}


def make_library_parameters(build_directory):
    library = compile_library(build_directory)
    return {"backend": "library", "address": "usb:ix:0", "smarpod_model": 10001, "library": str(library)}


def select_simulation_specs(*executables):
    return [spec for spec in make_simulation_specs(seed=1) if spec.executable in executables]


def write_typical_record(path, rig, model):
    """Write a record for the typical simulated probe, for tests that are not about commissioning."""
    record = CommissioningRecord(rig=rig, model_sha256=model.sha256, mount=MOUNT, response=RigResponse())
    write_record(path, record, replace=True)
    return path
