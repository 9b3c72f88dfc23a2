import cv2
import numpy as np
import pytest
from helpers import assert_raises_code
from screens import NAME_REGION, make_screen, render_tissue

from pclenav_ros.errors import ErrorCode
from pclenav_ros.messages.bag_masking import BagMasker
from pclenav_ros.messages.bag_reader import BagReader
from pclenav_ros.messages.bag_writer import BagWriter
from pclenav_ros.messages.decode import decode_image_message
from pclenav_ros.messages.encode import MessageFactory
from pclenav_ros.messages.topics import IMAGE_TYPES
from pclenav_ros.messages.typestore import MessageTypeStore
from pclenav_ros.microscopy.masking import FieldMasker


@pytest.mark.parametrize("field_value", [None, 255, 0])
@pytest.mark.parametrize(("background", "noise"), [(0, 0), (12, 0), (12, 3)])
def test_mask_image_keeps_last_found_field_only(field_value, background, noise):
    masker = FieldMasker()
    masker.update_field(make_screen(None, background, noise))
    screen = make_screen(background if field_value == 0 else field_value, background, noise)
    masked = masker.mask_image(screen)
    assert not masked[NAME_REGION].any()
    assert np.array_equal(masked[130:330, 90:290], screen[130:330, 90:290])


@pytest.mark.parametrize("noise", [0, 3])
def test_mask_image_without_any_field_raises_no_field(noise):
    with assert_raises_code(ErrorCode.NO_FIELD):
        FieldMasker().mask_image(make_screen(12, 12, noise))


def test_mask_image_after_size_change_does_not_reuse_field():
    masker = FieldMasker()
    masker.update_field(render_tissue())
    with assert_raises_code(ErrorCode.NO_FIELD):
        masker.mask_image(make_screen(0))


def test_mask_image_filled_with_tissue_keeps_inscribed_circle():
    image = render_tissue()[70:270, 70:270]
    masked = FieldMasker().mask_image(image)
    assert np.array_equal(masked[40:160, 40:160], image[40:160, 40:160])
    assert not masked[:20, :20].any()


def test_bag_masker_blanks_crop_of_frame_without_tissue():
    types = MessageTypeStore()
    message_factory = MessageFactory(types.make_message)
    masker = BagMasker(types, "field")

    def mask_image(topic, image, stamp_ns):
        data = types.serialize_message(message_factory.make_image(image, message_factory.make_header("", stamp_ns)))
        return decode_image_message(
            types.deserialize_message(IMAGE_TYPES[0], masker.mask_message(topic, IMAGE_TYPES[0], data))
        )

    mask_image("image", make_screen(), 1)
    mask_image("image", make_screen(12, 12, 3), 2)
    assert mask_image("field", render_tissue(), 1).any()
    assert not mask_image("field", render_tissue(), 2).any()


@pytest.mark.parametrize("is_compressed", [False, True])
def test_recorded_bag_omits_name_and_replays_identically(pclenav, tmp_path, is_compressed):
    topic = "/pcle/image_raw/compressed" if is_compressed else "/pcle/image_raw"
    writer = BagWriter(tmp_path / "input.mcap")
    message_factory = MessageFactory(writer.types.make_message)
    for index, field_value in enumerate([12, None, None, 255, 12, None], 1):
        screen = make_screen(field_value, 12, 2)
        header = message_factory.make_header("", index * 10**8)
        message = message_factory.make_image(screen, header)
        if is_compressed:
            message = writer.types.make_message(IMAGE_TYPES[1], header=header, data=cv2.imencode(".jpg", screen)[1])
        writer.write(topic, message, index * 10**8)
    writer.close()
    assert pclenav("replay", "input.mcap", "--record", "baseline.mcap").returncode == 0
    bag = BagReader(tmp_path / "baseline.mcap")
    images = [decode_image_message(bag.decode_record(record)) for record in bag.read_records([topic])]
    assert [image.any() for image in images] == [False, True, True, True, True, True]
    assert not np.any([image[NAME_REGION] for image in images])
    tilts = [bag.decode_record(record) for record in bag.read_records(["/pcle/tilt"])]
    assert all(tilts[index].valid for index in (1, 2, 5))
    result = pclenav("replay", "baseline.mcap")
    assert result.returncode == 0, result.stdout
