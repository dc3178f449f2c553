from hypothesis import given
from hypothesis import strategies as st

from gensec.phy.header import Header, pack_headers, unpack_headers


@given(data=st.binary(max_size=200), frame_count=st.integers(1, 64), is_fragment=st.booleans())
def test_random_bytes_give_valid_headers_or_a_value_error(data, frame_count, is_fragment):
    try:
        headers = unpack_headers(data, frame_count, is_fragment)
    except ValueError:
        return
    assert [header.is_valid for header in headers] == [True] * frame_count


def test_shared_fields_are_sent_once():
    headers = [Header(500 + index, run=2**31, model=1, check=1, codec_bytes=b"abc") for index in range(33)]
    extra_byte_count = len(pack_headers(headers)) - len(pack_headers(headers[:1]))
    # Each of the 32 further frames adds its 3 codec bytes and 2 bits.
    assert extra_byte_count == 32 * 3 + 8


def test_minimal_header_takes_two_bytes():
    assert len(pack_headers([Header(0)])) == 2
