import math
from types import SimpleNamespace

from pclenav_ros.navigation.fault_filter import FaultFilter


def make_status(node, level, state, code="", timed_out_age_s=None):
    inputs = [SimpleNamespace(topic="/pcle/tilt", timed_out=timed_out_age_s is not None, age=timed_out_age_s)]
    return SimpleNamespace(node=node, level=level, state=state, code=code, text=state, inputs=inputs)


def test_fault_filter_separates_startup_warnings_from_faults():
    statuses = [
        (make_status("navigation", 0, "starting"), None),
        (make_status("navigation", 1, "not tracking", "tool_lost"), "startup"),
        (make_status("navigation", 0, "tracking"), None),
        (make_status("navigation", 1, "not tracking", "tool_lost"), "fault"),
        (make_status("navigation", 1, "not tracking", "tool_lost"), None),
        (make_status("pivot_controller", 0, "disarmed", "disarmed"), None),
        (make_status("pivot_controller", 1, "disarmed", "disarmed", math.nan), "startup"),
        (make_status("pivot_controller", 1, "disarmed", "disarmed", 2.5), "fault"),
        (make_status("smarpod_driver", 2, "FAULT", "link_lost"), "fault"),
    ]
    fault_filter = FaultFilter()
    events = [fault_filter.filter_status(status) for status, _ in statuses]
    assert [event and event["event"] for event in events] == [expected for _, expected in statuses]
