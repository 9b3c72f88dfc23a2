"""The estimator, the controller and the driver, for a real microscope and SmarPod."""

from typing import Any

from pclenav_ros.bringup.launch_plan import (
    COMMON_ARGUMENTS,
    ArgumentValues,
    LaunchArgument,
    LaunchPlan,
    get_path_argument,
    make_launch_plan,
    make_optional_arguments,
)
from pclenav_ros.bringup.node_specs import make_companion_specs, make_robot_specs
from pclenav_ros.messages.topics import IMAGE_TOPIC, PEDAL_TOPIC

DRIVER_ARGUMENTS = {
    "backend": "library or ecm. It has no default.",
    "address": "The library's locator, or the ECM's HOST or HOST:PORT. It has no default.",
    "smarpod_model": "The stage's model number, for the library.",
    "library": "Name or path of the vendor's library. Default: libsmarpod.so.",
    "ecm_unit": "The stage's unit on the ECM. Default: 0.",
    "tip_mm": "The probe's tip on the platform, such as [0, 0, 37.4]. It has no default.",
    "probe_axis": "The probe's viewing direction on the platform, such as [0, 0, 1]. It has no default.",
}
PATH_ARGUMENTS = {
    "commissioning": "The record from pclenav commission. Without one that has passed, the loop does not arm.",
    "model": "A tilt model. Default: the shipped one, trained only on simulated images.",
    "video": "A frame grabber, such as /dev/video0, or a video file, to publish on image_topic.",
}
ARGUMENTS = [
    *COMMON_ARGUMENTS,
    *make_optional_arguments(DRIVER_ARGUMENTS | PATH_ARGUMENTS),
    LaunchArgument("image_topic", "Topic of the microscope's raw or compressed images.", IMAGE_TOPIC),
    LaunchArgument("pedal_topic", "Topic of the biopsy pedal (Joy).", PEDAL_TOPIC),
    LaunchArgument("crop", "Region of the video in pixels: [left, top, width, height]."),
]


def plan_launch(values: ArgumentValues) -> LaunchPlan:
    paths = {name: get_path_argument(values, name) for name in (*PATH_ARGUMENTS, "params_file")}
    specs = make_robot_specs({name: values[name] for name in DRIVER_ARGUMENTS}, values["crop"], **paths)
    remappings = {
        IMAGE_TOPIC: values["image_topic"],
        PEDAL_TOPIC: values["pedal_topic"],
    }
    return make_launch_plan(values, [*specs, *make_companion_specs(specs[0], "logbook", "mosaicker")], remappings)


def generate_launch_description() -> Any:
    from pclenav_ros.bringup.launch_actions import make_launch_description

    return make_launch_description(ARGUMENTS, plan_launch)
