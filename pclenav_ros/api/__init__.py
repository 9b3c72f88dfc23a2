"""The functions that `pclenav_ros` exports for notebooks and scripts. docs/python.md has an example of each."""

import os

type PathLike = str | os.PathLike[str]
