"""Converts a launch file's arguments and plan to launch actions. No other module imports launch or launch_ros."""

import signal
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from launch.actions import (
    DeclareLaunchArgument,
    EmitEvent,
    ExecuteProcess,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnShutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import Event, EventHandler, LaunchContext, LaunchDescription
from pclenav_ros.bringup.launch_plan import NODE_PYTHON, ArgumentValues, LaunchArgument, LaunchPlan
from pclenav_ros.bringup.node_specs import NodeSpec
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_input
from pclenav_ros.messages.topics import IMAGE_TOPIC

_OPTIONAL_NODES = ("viewers", "recorder", "mosaicker")


def make_launch_description(
    arguments: Sequence[LaunchArgument], plan_launch: Callable[[ArgumentValues], LaunchPlan]
) -> LaunchDescription:
    declarations = [
        DeclareLaunchArgument(
            argument.name, default_value=argument.default, description=argument.description, choices=argument.choices
        )
        for argument in arguments
    ]
    start_plan = OpaqueFunction(
        function=lambda context: _make_actions(context, plan_launch(context.launch_configurations))
    )
    return LaunchDescription([*declarations, start_plan])


def _make_actions(context: LaunchContext, plan: LaunchPlan) -> list[Any]:
    """Return the actions that start the plan's nodes, and the console if its argument is set."""
    failure_handler = EventHandler(matcher=_is_process_failure, entities=OpaqueFunction(function=_raise_failure))
    actions = [RegisterEventHandler(failure_handler)]
    actions += [_make_node_action(context, spec, plan.remappings) for spec in plan.specs]
    if context.launch_configurations["console"] == "true":
        actions.append(_make_console_action(context, plan.remappings.get(IMAGE_TOPIC, IMAGE_TOPIC)))
    return actions


def _make_console_action(context: LaunchContext, image_topic: str) -> ExecuteProcess:
    options = [f"--namespace={context.launch_configurations['namespace']}", f"--image-topic={image_topic}"]
    return ExecuteProcess(
        cmd=[NODE_PYTHON, "-m", "pclenav_ros", "console", *options],
        name="console",
        output="screen",
        additional_env=_get_environment(context),
        on_exit=partial(_on_exit, False),
    )


def _get_environment(context: LaunchContext) -> dict[str, str]:
    """Return the variables for our processes only, so that a launch file that includes ours keeps its own range."""
    return {"ROS_AUTOMATIC_DISCOVERY_RANGE": context.launch_configurations["discovery_range"]}


class _ProcessFailed(Event):
    """An event whose only handler raises an exception, so that launch exits non-zero and skips no other handler."""

    name = "pclenav.ProcessFailed"

    def __init__(self, exit_event: ProcessExited) -> None:
        self.message = f"{exit_event.process_name} exited with status {exit_event.returncode}; see its output above."


def _is_process_failure(event: Event) -> bool:
    return isinstance(event, _ProcessFailed)


def _raise_failure(context: LaunchContext) -> None:
    raise PclenavError(ErrorCode.NODE_FAILED, context.locals.event.message)


def _on_exit(is_required: bool, event: ProcessExited, context: LaunchContext) -> list[Any]:
    """Shut down after a required process, and make the launch exit non-zero if any process failed."""
    was_interrupted = context.is_shutdown and -event.returncode in (signal.SIGINT, signal.SIGTERM)
    if event.returncode == 0 or was_interrupted:
        return [Shutdown()] if is_required and not context.is_shutdown else []
    failure = EmitEvent(event=_ProcessFailed(event))
    return [failure if is_required or context.is_shutdown else RegisterEventHandler(OnShutdown(on_shutdown=[failure]))]


def _make_node_action(context: LaunchContext, spec: NodeSpec, remappings: dict[str, str]) -> Node:
    """Return a node whose exit shuts the launch down, unless it is optional, so that no partial pipeline runs."""
    for file in spec.params_files:
        check_input(file, limit_mb=1)  # launch_ros would only warn, and skip the file
    overrides = {
        name: ParameterValue(value, value_type=str) if isinstance(value, str) else value  # not parsed as YAML
        for name, value in spec.overrides.items()
    }
    return Node(
        package="pclenav",
        executable=spec.executable,
        namespace=context.launch_configurations["namespace"],
        parameters=[*map(str, spec.params_files), *([overrides] if overrides else [])],
        remappings=list(remappings.items()),
        output="screen",
        additional_env=_get_environment(context),
        on_exit=partial(_on_exit, spec.executable not in _OPTIONAL_NODES),
    )
