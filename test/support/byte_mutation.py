"""A Hypothesis strategy that corrupts valid input."""

from hypothesis import strategies as st

TOKENS = [
    *(character.encode() for character in ',;\t| "#\r\n\0=-.[]{}<>'),
    *(b"", b"nan", b"inf", b"1e308", b"9" * 400, b"RAS", b"cm", b"null", b"\xff\xfe", b"\\ud800", b"[" * 99),
]


@st.composite
def mutate_bytes(draw, original):
    """Replace a few short ranges, and sometimes truncate."""
    data = bytearray(original)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 4))] = draw(st.sampled_from(TOKENS) | st.binary(max_size=4))
    return bytes(data[: draw(st.none() | st.integers(0, len(data)))])
