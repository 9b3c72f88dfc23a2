from pathlib import Path

import pytest
import yaml


@pytest.fixture(scope="session")
def data_directory():
    return Path(__file__).with_name("data")


@pytest.fixture(scope="session")
def expected_values(data_directory):
    return yaml.safe_load((data_directory / "expected.yaml").read_text())
