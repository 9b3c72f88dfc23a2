"""python -m pclenav_ros is the pclenav command."""

from pclenav_ros.cli.main import main

main()
