"""The `bytes` codec, and through it the FEC that `ByteCodec` adds."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gensec.link.control import LiveControl, LockstepControl
from gensec.link.link_adaptation import select_tx_parameters
from gensec.link.messages import Feature
from gensec.link.sender import Sender
from gensec.phy.config import FORMAT_2
from gensec_models.fec.protection import Protection
from gensec_tools.codec_names import open_codec
from support import get_frame_field, run_cli


@pytest.mark.slow
@given(byte_count=st.integers(1, 3000), snr_db=st.integers(-6, 25), spare_symbol_count=st.integers(0, 40))
def test_bytes_of_any_length_arrive_with_their_trailing_zero(transmit_item, byte_count, snr_db, spare_symbol_count):
    codec = open_codec("bytes")
    random_bytes = np.random.default_rng(byte_count).integers(256, size=byte_count - 1)
    item = np.append(random_bytes, 0).astype(np.uint8)
    scheme = codec.protection(snr_db)
    rate = max(scheme.cost(byte_count), scheme.cost(byte_count + 1)) + spare_symbol_count
    np.testing.assert_array_equal(transmit_item(codec, item, rate, snr_db), item)


@pytest.mark.parametrize(
    ("spec", "fade_margin_db", "expected_snr_db"),
    [
        ("bytes", 0, 9.75),
        ("bytes", 6, 2.5),
        ("bytes,margin_db=2", 0, 8),
        ("bytes,margin_db=2", 6, 8),
        ("bytes,fixed_snr_db=3", 0, 3),
        ("bytes,fixed_snr_db=3", 6, 3),
    ],
)
def test_fec_follows_the_fade_margin_unless_an_option_fixes_it(spec, fade_margin_db, expected_snr_db):
    assert open_codec(spec).protection(10, fade_margin_db).snr_db == expected_snr_db


@pytest.mark.parametrize(("controller_class", "expected_snr_db"), [(LockstepControl, 9.75), (LiveControl, 9)])
def test_fec_margin_is_1_db_on_radios_and_smaller_in_simulations(controller_class, expected_snr_db):
    sender = Sender(open_codec("bytes"), control=controller_class(FORMAT_2))
    payload = sender.encode(Feature(np.ones(9)), select_tx_parameters(10, FORMAT_2))
    assert Protection.from_byte(payload.header.codec_bytes[0]).snr_db == expected_snr_db


@pytest.mark.slow
def test_loopback_delivers_a_small_file_and_rejects_a_huge_one():
    content = bytes(range(256)) * 9
    Path("notes.zip").write_bytes(content)
    with Path("large.bin").open("wb") as file:
        file.truncate(10**9)
    process = run_cli(
        "loopback", "notes.zip", "large.bin", "--codec", "digital,source=bytes", "--out", "out", expected_status=2
    )
    assert "1,000,000,000 bytes" in process.stderr
    assert Path("out/notes.bin").read_bytes() == content
    assert get_frame_field(Path("out"), "source_bits") == [8 * len(content)]
