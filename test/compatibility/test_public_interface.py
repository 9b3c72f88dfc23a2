"""Every public name of the released version still exists, and its documented Python example runs."""

import ast
import importlib
import importlib.resources
import runpy
import shutil

import numpy as np
import pytest
import typer
import yaml

from pclenav_ros.cli.main import app
from pclenav_ros.config import Config
from pclenav_ros.errors import ErrorCode
from pclenav_ros.geometry.transforms import transform_points
from pclenav_ros.messages import topics
from pclenav_ros.navigation.commands import SERVICES
from pclenav_ros.tilt.models.config import PRESETS
from pclenav_ros.tilt.models.factory import build_network
from pclenav_ros.training.refinement import REFINER_PRESETS
from pclenav_ros.training.refinement_network import RefinementNetwork


@pytest.fixture(scope="module")
def released(data_directory):
    return yaml.safe_load((data_directory / "interface.yaml").read_text())


def get_names_with_suffix(suffix):
    return {value for name, value in vars(topics).items() if name.endswith(suffix)}


def list_driver_commands():
    """Return the keys of the driver node's handler table from its source, since only a running node has the table."""
    source = (importlib.resources.files("pclenav_ros") / "ros/driver_node.py").read_text()
    tables = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Dict)]
    return [key.value for table in tables for key in table.keys if isinstance(key, ast.Constant)]


def find_parameter_class(module):
    """Return the Config subclass that a node's module defines, or else the only one that it imports."""
    classes = [value for value in vars(module).values() if isinstance(value, type) and issubclass(value, Config)]
    (parameter_class,) = [value for value in classes if value.__module__ == module.__name__] or classes
    return parameter_class


def test_released_python_example_runs_unchanged(data_directory, expected_values, tmp_path, monkeypatch, capsys):
    shutil.copy(data_directory / "version_2.case", tmp_path / "patient.case")
    shutil.copy(data_directory / "capture.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(data_directory / "example.py.txt"))["result"]
    expected = expected_values["example"]
    assert result.accepted
    assert capsys.readouterr().out.startswith(str(result.image_from_patient))
    # The error model has changed, so the two registrations agree only within the released bound.
    target_mm = np.array([[0.0, -20.0, -10.0]])
    released_from_current = np.array(expected["image_from_patient"]) @ np.linalg.inv(result.image_from_patient)
    assert np.linalg.norm(transform_points(released_from_current, target_mm) - target_mm) < expected["bound_mm"][0]
    assert result.uncertainty.bound_mm(target_mm) == pytest.approx(expected["bound_mm"], rel=0.25)


def test_released_commands_keep_their_options(released):
    root_command = typer.main.get_command(app)
    for path, released_options in released["commands"].items():
        command = root_command
        for name in path.split():
            command = command.commands[name]
        options = {option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)}
        assert set(released_options) <= options, path


def test_released_nodes_keep_their_parameters(released):
    pytest.importorskip("rclpy")
    for node_name, released_parameters in released["parameters"].items():
        module = importlib.import_module(f"pclenav_ros.nodes.{node_name}")
        assert set(released_parameters) <= find_parameter_class(module).model_fields.keys(), node_name


def test_released_topics_are_defined(released):
    tool_topics = {topics.get_tool_topic(tool) for tool in ("pointer", "reference", "probe")}
    assert set(released["topics"]) <= get_names_with_suffix("_TOPIC") | tool_topics


def test_released_services_are_defined(released):
    services = get_names_with_suffix("_SERVICE")
    services |= {topics.get_navigation_service(command) for command in SERVICES}
    services |= {topics.get_driver_service(command) for command in list_driver_commands()}
    assert set(released["services"]) <= services


def test_released_error_codes_are_defined(released):
    assert set(released["error_codes"]) <= {code.value for code in ErrorCode}


def test_released_state_dict_keys_are_defined(released):
    networks = {
        "tilt/field": build_network(PRESETS["field"].design),
        "tilt/compact": build_network(PRESETS["compact"].design),
        "refinement/compact": RefinementNetwork(REFINER_PRESETS["compact"].architecture),
    }
    for name, released_keys in released["state_dict_keys"].items():
        assert set(released_keys) <= networks[name].state_dict().keys(), name
