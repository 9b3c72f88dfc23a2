import pytest
from doubles import EcmDouble, LibraryDouble, SimulatorDouble


@pytest.fixture(params=["simulator", "library", "ecm"])
def double(request, tmp_path):
    factories = {"simulator": SimulatorDouble, "library": lambda: LibraryDouble(tmp_path), "ecm": EcmDouble}
    device_double = factories[request.param]()
    yield device_double
    device_double.shutdown()
