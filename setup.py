"""The Python package, for pip. colcon builds from CMakeLists.txt and never runs this file."""

from glob import glob
from itertools import chain
from xml.etree import ElementTree

from setuptools import find_packages, setup

SHARE_DIRECTORIES = ("config", "config/trackers", "launch", "models", "msg", "srv", "action")
EXTRAS = {  # docs/install.md says what needs each one
    "train": ["onnxscript>=0.7", "torch>=2.16,<2.17"],
    "vtk": ["vtk>=9.3"],
    "bench": ["scikit-image", "small_gicp>=1.0"],
    "lint": ["import-linter>=2.18", "ruff"],
}
TEST_TOOLS = [
    "hypothesis",
    "mypy",
    "playwright",
    "psutil",
    "pyigtl",
    "pytest",
    "pytest-rerunfailures",
    "pytest-xdist",
    "types-PyYAML",
]
manifest = ElementTree.parse("package.xml")

setup(
    name="pclenav",
    version=manifest.findtext("version"),
    description=manifest.findtext("description"),
    license=manifest.findtext("license"),
    python_requires=">=3.12,<3.15",  # docs/install.md says why
    packages=find_packages(include=["pclenav_ros*"]),
    package_data={
        "pclenav_ros": ["py.typed"],
        "pclenav_ros.console": ["static/*"],
        "pclenav_ros.visualization": ["*.html"],
    },
    data_files=[
        ("share/pclenav", ["package.xml"]),
        *((f"share/pclenav/{directory}", glob(f"{directory}/*.*")) for directory in SHARE_DIRECTORIES),
    ],
    entry_points={"console_scripts": ["pclenav = pclenav_ros.cli.main:main"]},
    install_requires=[
        "aiohttp>=3.10",
        "chardet>=7.9",
        "fastcrc>=0.3",
        "imagecodecs>=2026.1.1",
        "Jinja2>=3.1",
        "matplotlib>=3.8",
        "mcap>=1.7",
        "numpy>=1.26",
        "onnxruntime>=1.20",
        "open3d-cpu>=0.19; platform_system == 'Linux' and platform_machine == 'x86_64'",
        "open3d>=0.19; platform_system != 'Linux' or platform_machine != 'x86_64'",
        "opencv-python-headless>=4.8,!=5.0.*",  # 5.0 lacks calibrateRobotWorldHandEye
        "openpyxl>=3.1.5",
        "pillow>=10",
        "pydantic>=2.6",
        "pydicom>=3.0",
        "python-gdcm>=3.0.24",
        "PyYAML>=5.4",
        "rich>=13",
        "rosbags>=0.11",
        "safetensors>=0.4",
        "scipy>=1.11",
        "SimpleITK>=2.3",
        "tifffile>=2024.8.30",
        "trimesh>=4.6",
        "typer>=0.16",
        "zstandard>=0.23",
    ],
    extras_require={**EXTRAS, "dev": [*chain(*EXTRAS.values()), *TEST_TOOLS]},
)
