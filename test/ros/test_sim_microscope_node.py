import time

import numpy as np
from robot_specs import select_simulation_specs
from sensor_msgs.msg import Image

from pclenav_ros.messages.decode import stamp_to_seconds

SLOW_MICROSCOPE = """
import time
import numpy as np

class SlowMicroscope:
    def render(self, tilt_deg, gap_um, shift_um):
        time.sleep(0.2)
        return np.zeros((64, 64), np.uint8)

def create_microscope(probe_seed, site_seed, texture):
    return SlowMicroscope()
"""


def test_sim_microscope_with_slow_rendering_uses_newest_pose(launch_nodes, client, tmp_path):
    microscope_path = tmp_path / "slow_microscope.py"
    microscope_path.write_text(SLOW_MICROSCOPE)
    driver_spec, microscope_spec = select_simulation_specs("sim_smarpod", "sim_microscope")
    microscope_spec.overrides["microscope"] = str(microscope_path)
    launch_nodes([driver_spec, microscope_spec])
    ages_s = []
    client.create_subscription(
        Image, "pcle/image_raw", lambda image: ages_s.append(time.time() - stamp_to_seconds(image.header.stamp)), 10
    )
    client.wait_until(lambda: len(ages_s) >= 15)
    assert np.median(ages_s[-5:]) < 0.5  # a full queue of poses would add 1 s
