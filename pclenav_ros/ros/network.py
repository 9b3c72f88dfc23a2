"""Configures a process's DDS transport: loopback only by default, and unaffected by processes that were killed.

A killed process can leave its Fast DDS shared-memory port unusable (eProsima/Fast-DDS, issues 5053 and 5469). The next
process on that port then receives nothing, and a publisher to it can block for seconds. A process therefore either
uses no shared memory, or listens on a port that no earlier process has left behind.
"""

import os
import random
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rclpy.utilities import get_rmw_implementation_identifier

from pclenav_ros.paths import get_share_directory

_RANGE_VARIABLE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")  # of Fast DDS 2 and 3
_TRANSPORT_VARIABLE = "FASTDDS_BUILTIN_TRANSPORTS"
_SHARED_MEMORY_DIRECTORY = Path("/dev/shm")
_SHARED_MEMORY_TRANSPORT = "<transport_id>shared_memory</transport_id>"
_PORT_OFFSETS = range(140, 240)  # within a domain's 250 ports, above those of its first 64 participants (RTPS 9.6.1)
_DEFAULT_PROFILE = """<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
<participant profile_name="pclenav" is_default_profile="true"><rtps></rtps></participant></profiles>"""


def get_discovery_range() -> str:
    return os.environ.get(_RANGE_VARIABLE) or "LOCALHOST"


@contextmanager
def configure_network(uses_shared_memory: bool) -> Iterator[None]:
    """Set the environment for the process's first DDS participant, which must be created inside the block."""
    overrides = {_RANGE_VARIABLE: get_discovery_range()}
    is_local = overrides[_RANGE_VARIABLE] == "LOCALHOST"
    profile = None
    if is_local:
        overrides |= {"ROS_STATIC_PEERS": "", "ROS_DISCOVERY_SERVER": ""}
    if is_local and "fastrtps" in get_rmw_implementation_identifier():
        # For LOCALHOST, rmw_fastrtps would add a transport that listens on every interface.
        overrides |= {_RANGE_VARIABLE: "SYSTEM_DEFAULT", "ROS_LOCALHOST_ONLY": "", "SKIP_DEFAULT_XML_FILE": "1"}
        profile = (get_share_directory() / "config" / "loopback.xml").read_text()
        if not uses_shared_memory:  # remove the last mention, which is in the participant's list of transports
            profile = "".join(profile.rsplit(_SHARED_MEMORY_TRANSPORT, 1))
    elif not any(os.environ.get(name) for name in (*_PROFILE_VARIABLES, _TRANSPORT_VARIABLE)):
        profile = _DEFAULT_PROFILE
        if not uses_shared_memory:
            overrides[_TRANSPORT_VARIABLE] = "UDPv4"

    with tempfile.NamedTemporaryFile("w", prefix="pclenav-", suffix=".xml") as profile_file:
        if profile:
            profile_file.write(
                profile.replace("<rtps>", f"<rtps><port><offsetd3>{select_port_offset()}</offsetd3></port>")
            )
            profile_file.flush()
            overrides |= dict.fromkeys(_PROFILE_VARIABLES, profile_file.name)
        previous = {name: os.environ[name] for name in overrides if name in os.environ}
        os.environ.update(overrides)
        try:
            yield
        finally:  # child processes choose their own profile
            for name in overrides:
                del os.environ[name]
            os.environ.update(previous)


def select_port_offset(directory: Path = _SHARED_MEMORY_DIRECTORY) -> int:
    """Return the offset in this domain of a port that has no file in `directory`, or else of the oldest port."""
    domain_text = os.environ.get("ROS_DOMAIN_ID", "")
    first_port = 7400 + 250 * (int(domain_text) if domain_text.isdecimal() else 0)

    def get_creation_time_s(offset: int) -> float:
        for prefix in ("fastrtps", "fastdds"):
            with suppress(OSError):
                return (directory / f"{prefix}_port{first_port + offset}").stat().st_mtime
        return 0.0

    # The order is random, so that processes which start together choose different ports.
    return min(random.SystemRandom().sample(_PORT_OFFSETS, len(_PORT_OFFSETS)), key=get_creation_time_s)
