# pclenav in a colcon workspace on the official ROS 2 Jazzy image. This file has not been built: see docs/install.md.
FROM ros:jazzy-ros-base
SHELL ["/bin/bash", "-c"]
WORKDIR /workspace

COPY package.xml src/pclenav/
RUN apt-get update && rosdep update --rosdistro jazzy \
    && rosdep install --from-paths src --ignore-src -y \
    && rm -rf /var/lib/apt/lists/*

COPY . src/pclenav
RUN source /opt/ros/jazzy/setup.bash && colcon build

# The nodes run with the first python3 on PATH. Jazzy's bindings are compiled against NumPy 1.
RUN python3 -m venv --system-site-packages /opt/pclenav-venv \
    && /opt/pclenav-venv/bin/pip install --no-cache-dir ./src/pclenav "numpy<2"
ENV PATH=/opt/pclenav-venv/bin:$PATH

# Keep commands such as `pclenav console` inside the container, as the launch files do by default.
ENV ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST
ENTRYPOINT ["/bin/bash", "-c", "source /workspace/install/setup.bash && exec \"$@\"", "--"]
CMD ["ros2", "launch", "pclenav", "sim.launch.py"]
