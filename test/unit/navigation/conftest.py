import copy

import pytest
from patient_fixture import NavigatorFixture


@pytest.fixture(scope="session")
def registered_template(case):
    fixture = NavigatorFixture(case)
    fixture.register_patient()
    return fixture


@pytest.fixture
def registered(registered_template, case):
    """A NavigatorFixture with an accepted registration, which the test may change."""
    return copy.deepcopy(registered_template, {id(shared): shared for shared in (case, case.face, case.skin)})
