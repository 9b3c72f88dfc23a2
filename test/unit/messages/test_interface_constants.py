"""The string constants in msg/ are the values of the enumerations that the nodes publish."""

import pytest

from pclenav_ros.control.states import ControllerState
from pclenav_ros.messages.typestore import MessageTypeStore
from pclenav_ros.robot.driver import OperatingState


@pytest.mark.parametrize(("name", "states"), [("DriverState", OperatingState), ("ControllerState", ControllerState)])
def test_state_message_from_bag_definition_has_constant_for_each_state(name, states):
    type_name = f"pclenav/msg/{name}"
    writer_store = MessageTypeStore()
    data = writer_store.serialize_message(writer_store.make_message(type_name, code="link_lost"))
    reader_store = MessageTypeStore()
    reader_store.register_type(type_name, writer_store.get_definition(type_name))
    message = reader_store.deserialize_message(type_name, data)
    assert message.code == "link_lost"
    constants = {key: getattr(message, key) for key in dir(message) if key.startswith("STATE_")}
    assert constants == {f"STATE_{state.name}": state.value for state in states}
