"""Consistency of the source with the build files and the manual. `lint-imports` checks the layers."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from packaging.requirements import Requirement

import pclenav_ros
from pclenav_ros.cli.main import app
from pclenav_ros.errors import ErrorCode
from pclenav_ros.messages import topics
from pclenav_ros.navigation.commands import SERVICES
from pclenav_ros.nodes.__main__ import EXECUTABLES

ROOT = Path(__file__).resolve().parents[1]
SOURCE_PATHS = sorted(Path(pclenav_ros.__file__).parent.rglob("*.py"))


def iterate_syntax_nodes(paths):
    for path in paths:
        yield from ast.walk(ast.parse(path.read_text()))


def find_parameter_names():
    """Return the fields of every class named *Parameters and of its bases, without importing rclpy."""
    classes = [node for node in iterate_syntax_nodes(SOURCE_PATHS) if isinstance(node, ast.ClassDef)]
    pending = [node for node in classes if node.name.endswith("Parameters")]
    names = set()
    while pending:
        definition = pending.pop()
        names |= {statement.target.id for statement in definition.body if isinstance(statement, ast.AnnAssign)}
        base_names = set(map(ast.unparse, definition.bases))
        pending += [node for node in classes if node.name in base_names]
    return names


@pytest.mark.parametrize(
    ("modules", "excluded_libraries"),
    [
        (["control.controller", "commissioning.procedure"], {"torch", "open3d"}),
        (["robot.driver", "sim.probe.hexapod"], {"torch", "open3d", "cv2"}),
        (["navigation.navigator", "console.server", "formats.case", "registration.pipeline"], {"torch"}),
        (["navigation.navigator", "console.server"], {"torch"}),
        (["replay.pipeline"], {"torch", "open3d"}),
        (["formats.tilt_model"], {"torch", "onnx", "open3d", "scipy"}),
        (["cli.main", "bringup.node_specs"], {"numpy", "torch", "rclpy"}),
    ],
)
def test_module_import_loads_no_unneeded_large_library(modules, excluded_libraries):
    program = f"import sys, {', '.join(f'pclenav_ros.{module}' for module in modules)}; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert excluded_libraries.intersection(loaded_modules) == set()


def test_source_directories_have_init_file_for_installation():
    assert {path.parent for path in SOURCE_PATHS if not path.with_name("__init__.py").exists()} == set()


def test_cmake_installs_every_executable():
    installed = re.search(r"foreach\(node\s([^)]*)\)", (ROOT / "CMakeLists.txt").read_text())[1].split()
    assert sorted(installed) == sorted(EXECUTABLES)


def test_manifest_version_equals_package_version():
    assert f"<version>{pclenav_ros.__version__}</version>" in (ROOT / "package.xml").read_text()


def test_manifest_lists_every_imported_ros_package():
    imported = {
        node.module.partition(".")[0]
        for node in iterate_syntax_nodes(SOURCE_PATHS)
        if isinstance(node, ast.ImportFrom) and re.match(r"(rclpy|launch\w*|\w+_(msgs|srvs|interfaces))\b", node.module)
    }
    declared = set(re.findall(r"depend>(\w+)<", (ROOT / "package.xml").read_text()))
    assert "rclpy" in imported
    assert imported - declared == set()


def test_setup_excludes_opencv_without_hand_eye_solver():
    requirement = Requirement(re.search(r'"(opencv-python[^"]*)"', (ROOT / "setup.py").read_text())[1])
    assert list(requirement.specifier.filter(["4.12.0.88", "5.0.0.93"])) == ["4.12.0.88"]


def test_reference_lists_every_topic_parameter_command_and_error_code():
    topic_names = {value for name, value in vars(topics).items() if name.endswith(("_TOPIC", "_SERVICE"))}
    names = {name for name in topic_names if not name.startswith("/")} - {topics.COMPRESSED_IMAGE_TOPIC}
    names |= {topics.get_navigation_service(command) for command in SERVICES}
    for path in SOURCE_PATHS:
        names |= set(map(topics.get_driver_service, re.findall(r'get_driver_service\("(\w+)"', path.read_text())))
    names |= find_parameter_names()
    names |= {code.value for code in ErrorCode}
    names |= set(EXECUTABLES)
    names |= set(typer.main.get_command(app).commands) - {"tilt"}
    reference = (ROOT / "docs/reference.md").read_text()
    assert len(names) > 200
    assert sorted(name for name in names if f"`{name}`" not in reference) == []


def test_hazard_table_lists_exactly_the_hazard_tests():
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-n0", "-m", "hazard"]
    collection_output = subprocess.run(command, capture_output=True, text=True, cwd=ROOT).stdout
    marked = set(re.findall(r"::(test_\w+)", collection_output))
    listed = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/hazards.md").read_text()))
    if "test/ros/test_" not in collection_output:  # the ROS tests are not collected without rclpy
        ros_nodes = iterate_syntax_nodes((ROOT / "test/ros").rglob("*.py"))
        listed -= {node.name for node in ros_nodes if isinstance(node, ast.FunctionDef)}
    assert len(marked) > 20
    assert marked == listed
