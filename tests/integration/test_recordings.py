"""SigMF recordings: what `gensec tx` writes, and the formats that `gensec rx` reads."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import sigmf

from gensec.phy.channel import ChannelSettings
from gensec.radio.recording_reader import RecordingReader
from gensec.radio.recording_writer import RecordingWriter
from gensec_models.base.errors import InputError
from gensec_models.clouds.files import read_points
from gensec_models.clouds.metrics import compare
from gensec_models.pointcodec.weights import load_weights, save_weights
from gensec_tools.regression import check_case, create_case
from support import CHAIR_PATH, HORSE_PATH, apply_channel, get_frame_field, load_report, receive_bursts, run_cli

FRAME_COUNT = 10
FRAMES_PER_BURST = 3
RATE = 512
ALL_SEQUENCE_NUMBERS = list(range(FRAME_COUNT))
SAMPLE_RATE_HZ = 2e6
# The amplitude of encoded samples relative to full scale, which avoids clipping in the integer types.
BACKOFF = 0.7


@pytest.fixture(scope="module")
def tx_directory(tmp_path_factory):
    """The directory of a `gensec tx` run, which also holds its recording, named `air`."""
    directory = tmp_path_factory.mktemp("tx")
    radio_options = ["--radio", f"file:{directory}/air", "--freq", "915e6"]
    link_options = ["--snr", 10, "--rate", RATE, "--repeat", FRAME_COUNT // 2, "--objects-per-burst", FRAMES_PER_BURST]
    run_cli("tx", CHAIR_PATH, HORSE_PATH, *radio_options, *link_options, "--keep-symbols", "--out", directory)
    return directory


@pytest.fixture(scope="module")
def tx_samples(tx_directory):
    return np.fromfile(tx_directory / "air.sigmf-data", "<c8")


@pytest.fixture(scope="module")
def noisy_samples(tx_samples):
    return apply_channel(tx_samples, 20, ChannelSettings())


def write_recording(datatype, sample_bytes, **global_fields):
    """Write a minimal SigMF recording named `air`."""
    Path("air.sigmf-meta").write_text(json.dumps({"global": {"core:datatype": datatype, **global_fields}}))
    Path("air.sigmf-data").write_bytes(sample_bytes)


def encode_samples(samples, datatype):
    """Return `samples`, scaled by BACKOFF, as bytes of a SigMF datatype such as `ci16_be`."""
    type_name, _, endianness = datatype.partition("_")
    kind = type_name[1]
    bit_count = int(type_name[2:])
    byte_order = ">" if endianness == "be" else "<"
    full_scale = 1 if kind == "f" else 2 ** (bit_count - 1)
    components = samples.astype(np.complex64).view(np.float32).astype(float) * BACKOFF * full_scale
    if kind == "u":
        components += full_scale
    return components.astype(f"{byte_order}{kind}{bit_count // 8}").tobytes()


def receive_sequence_numbers(recording_name):
    """Demodulate a recording, and return the sequence number of each frame that has a valid header."""
    samples = np.concatenate(list(RecordingReader(recording_name).iterate_chunks(5000)))
    return [frame.header.sequence for burst in receive_bursts(samples) for frame in burst.frames if frame.header]


def test_tx_writes_valid_sigmf(tx_directory):
    sigmf.fromfile(tx_directory / "air.sigmf-meta").validate()


def test_annotations_mark_the_first_sample_of_each_burst(tx_directory):
    recording = sigmf.fromfile(tx_directory / "air.sigmf-meta")
    burst_starts = [annotation["core:sample_start"] for annotation in recording.get_annotations()]
    assert burst_starts == get_frame_field(tx_directory, "start_sample")[::FRAMES_PER_BURST]
    samples = recording.read_samples()
    assert samples[burst_starts].all()
    assert not samples[np.array(burst_starts) - 1].any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("datatype", "component_dtype", "scale"), [("cf32_le", "<f4", 1), ("ci16_le", "<i2", 2**14), ("ci8", "i1", 127)]
)
def test_rx_decodes_what_tx_recorded(tx_directory, tx_samples, datatype, component_dtype, scale):
    components = apply_channel(tx_samples, 12).view(np.float32) * scale
    write_recording(datatype, components.astype(component_dtype).tobytes())
    rx_directory = Path("rx")
    run_cli("rx", "--radio", "file:air.sigmf-data", "--keep-symbols", "--out", rx_directory)

    assert get_frame_field(rx_directory, "sequence") == ALL_SEQUENCE_NUMBERS
    frame_pairs = zip(load_report(tx_directory)["frames"], load_report(rx_directory)["frames"], strict=True)
    for tx_frame, rx_frame in frame_pairs:
        assert rx_frame["run"] == tx_frame["run"]
        assert rx_frame["airtime_samples"] == tx_frame["airtime_samples"]
        # Neither end reports what only the other end knows.
        assert rx_frame["source"] is None
        assert rx_frame["snr_db_used"] is None
        assert tx_frame["snr_db_measured"] is None
        symbol_errors = np.load(tx_directory / tx_frame["symbols"]) - np.load(rx_directory / rx_frame["symbols"])
        assert np.mean(symbol_errors**2) < 0.09
        sent_points = read_points(tx_directory / tx_frame["reference"])
        received_points = read_points(rx_directory / rx_frame["output"])
        assert compare(sent_points, received_points, emd=False).cd < 4e-3


@pytest.mark.slow
def test_rx_with_mismatched_weights_saves_symbols_instead_of_clouds(tx_directory):
    weights = load_weights("default")
    weights.model.basis.deviations[0] += 1
    save_weights(Path("other.safetensors"), weights.model, weights.metadata)
    rx_directory = Path("rx")
    result = run_cli("rx", "--radio", f"file:{tx_directory}/air", "--model", "other.safetensors", "--out", rx_directory)
    assert f"sent with model {weights.sha256[:4]}" in result.stdout
    assert not list(rx_directory.glob("*.ply"))
    symbol_shapes = [np.load(rx_directory / name).shape for name in get_frame_field(rx_directory, "symbols")]
    assert symbol_shapes == [(RATE,)] * FRAME_COUNT


def test_existing_recording_is_not_overwritten(tx_directory):
    with pytest.raises(InputError, match="exists"):
        RecordingWriter(tx_directory / "air")


@pytest.mark.parametrize(
    ("datatype", "sample_bytes", "global_fields", "expected_text"),
    [
        ("rf32_le", b"0" * 8, {}, "rf32_le"),
        ("ci8", b"", {}, "no samples"),
        ("ci8", b"00", {"core:num_channels": 2}, "channels"),
    ],
)
def test_unusable_recording_is_rejected(datatype, sample_bytes, global_fields, expected_text):
    write_recording(datatype, sample_bytes, **global_fields)
    with pytest.raises(InputError, match=expected_text):
        RecordingReader("air")


@pytest.mark.parametrize("datatype", ["cf64_le", "cf32_be", "ci32_le", "ci16_be", "cu32_be", "cu16_le", "cu8"])
def test_every_complex_datatype_is_read(noisy_samples, datatype):
    write_recording(datatype, encode_samples(noisy_samples, datatype))
    first_chunk = next(RecordingReader("air").iterate_chunks())
    assert first_chunk == pytest.approx(BACKOFF * noisy_samples[:65536], abs=0.015)


def test_raw_capture_without_a_format_is_rejected_with_an_example(noisy_samples):
    Path("capture.bin").write_bytes(encode_samples(noisy_samples, "cu8"))
    with pytest.raises(InputError, match="type=cu8,rate="):
        RecordingReader("capture.bin")


@pytest.mark.parametrize("capture_rate_hz", [1.8e6, 1.92e6, 2.048e6, 2.4e6, 2_083_334, 8e6, 30.72e6])
def test_raw_capture_is_read_at_any_sample_rate(noisy_samples, capture_rate_hz):
    sample_count = 100_000
    capture_sample_count = round(capture_rate_hz * sample_count / SAMPLE_RATE_HZ)
    capture = scipy.signal.resample(np.resize(noisy_samples, sample_count), capture_sample_count)
    Path("capture.bin").write_bytes(encode_samples(capture, "cu8"))
    sequence_numbers = receive_sequence_numbers(f"capture.bin,type=cu8,rate={capture_rate_hz}")
    assert sequence_numbers[:FRAME_COUNT] == ALL_SEQUENCE_NUMBERS


@pytest.mark.parametrize("metadata_encoding", ["utf-8-sig", "utf-16"])
def test_header_and_trailing_bytes_of_a_dataset_are_skipped(noisy_samples, metadata_encoding):
    header = b"h" * 13
    trailer = b"t" * 50
    metadata = {
        "global": {"core:datatype": "cf32_le", "core:dataset": "air.dat", "core:trailing_bytes": len(trailer)},
        "captures": [{"core:sample_start": start, "core:header_bytes": len(header)} for start in (0, 1000)],
    }
    Path("air.sigmf-meta").write_text(json.dumps(metadata), encoding=metadata_encoding)
    first_capture = header + noisy_samples[:1000].tobytes()
    second_capture = header + noisy_samples[1000:].tobytes()
    Path("air.dat").write_bytes(first_capture + second_capture + trailer)

    chunks = list(RecordingReader("air").iterate_chunks())
    # The last chunk is padding that flushes a receiver.
    np.testing.assert_array_equal(np.concatenate(chunks[:-1]), noisy_samples)


@pytest.fixture(params=["air.sigmf", "air.sigmf.gz", "air.sigmf.zip"])
def archive_name(request, tx_directory):
    sigmf.fromfile(tx_directory / "air.sigmf-meta").tofile(request.param)
    return request.param


def test_archive_is_read(archive_name):
    assert receive_sequence_numbers(archive_name) == ALL_SEQUENCE_NUMBERS


def test_archive_is_saved_as_a_passing_regression_case(archive_name):
    create_case(Path(archive_name), Path("case"))
    assert check_case(Path("case"), "cpu") == []


@pytest.mark.slow
def test_mirrored_spectrum_is_received_and_reported(noisy_samples):
    write_recording("cf32_le", noisy_samples.conj().tobytes())
    assert "Mirrored bursts: " in run_cli("rx", "--radio", "file:air").stdout
    assert receive_sequence_numbers("air") == ALL_SEQUENCE_NUMBERS
