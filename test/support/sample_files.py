"""Small input files for the tests of the readers."""

from pclenav_ros.formats.points import read_points

EXPECTED_LPS_MM = [21.5, -20.25, -10.5]
LPS_TABLE = "name,x,y,z\nlesion,21.5,-20.25,-10.5\n"


def write_file(directory, content, name="points.csv"):
    (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory / name


def read_positions(path, *convention):
    return {name: position.round(9).tolist() for name, position in read_points(path, *convention)}


def encode_mkt(frames, text=b"patient_id=Doe123\nwidth=512\nheight=512\n"):
    size = 2 * frames[0].size
    header = b"\n<CSTA\0\0\0\2" + size.to_bytes(4, "big") + b"\0\0"
    chunks = (header + (16 * frame.astype("<i2") - 3).tobytes() + bytes(16) for frame in frames)
    return b"".join(chunks) + b"\n<CSTA\0\0\0\5" + bytes(30) + b"allowed_egain_eoffset_pairs=1\n" + text + b"<CEND"
