"""Conversion of a burst to normalized images of a fixed size, and the files that store them as training data."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from gensec_models.base.arrays import ComplexArray, FloatArray
from gensec_models.base.atomic import open_atomic
from gensec_models.base.errors import InputError, reraise_as_input_error

SUBCARRIER_FREQUENCIES = np.r_[-24:0, 1:25] / 64
"""Frequencies of the modem's 48 subcarriers, in cycles per sample."""
ROW_COUNT = 16
"""Number of time rows in an image, for a segment of any length."""
COLUMN_COUNT = len(SUBCARRIER_FREQUENCIES)
MAX_SEGMENT_SYMBOLS = 256
"""A burst of more OFDM symbols is split into segments, so that the rows can resolve a Doppler shift of 100 Hz."""
FORMAT_VERSION = 1
"""Of the files that `save_examples` writes."""

_CANDIDATE_DELAYS_SAMPLES = np.arange(-4, 4, 1 / 96)
"""The grid on which the delay of the strongest path is searched."""
_DELAY_COMPENSATIONS = np.exp(2j * np.pi * np.outer(_CANDIDATE_DELAYS_SAMPLES, SUBCARRIER_FREQUENCIES))
"""The phase ramp that cancels each candidate delay, shape (delay_count, 48)."""
_MIN_SNR = 1e-3
"""Lower limit of the estimated channel power, relative to the noise power (-30 dB)."""
_MIN_NOISE_POWER = 1e-6
"""Lower limit of the noise power, relative to the channel power (-60 dB)."""


class Example(NamedTuple):
    """One segment of a burst as images, or a stack of them along a new first axis.

    The channel is normalized to a power of 1, and its strongest path to a delay and phase of 0. The field names are
    keys in the data files.

    Attributes:
        matched: Received values times the conjugate reference symbols, summed into rows, shape (16, 48).
        pilots: Power of the reference symbols, summed into rows, shape (16, 48).
        noise_power: Noise power relative to the channel power, a scalar.
        symbols: Number of OFDM symbols in the segment, a scalar.
        gains: The true channel gains, shape (16, 48), or zeros if they are unknown.
    """

    matched: ComplexArray
    pilots: FloatArray
    noise_power: FloatArray
    symbols: FloatArray
    gains: ComplexArray


def _make_interpolation_matrix(output_count: int, input_count: int) -> FloatArray:
    """Return the matrix (output_count, input_count) that resamples linearly and keeps both end points."""
    positions = np.linspace(0, input_count - 1, output_count)
    weights: FloatArray = (1 - np.abs(positions[:, None] - np.arange(input_count))).clip(min=0)
    return weights


@lru_cache(maxsize=MAX_SEGMENT_SYMBOLS)
def make_row_weights(ofdm_symbol_count: int) -> FloatArray:
    """Return the matrix (ofdm_symbol_count, 16) that interpolates each OFDM symbol from its two nearest rows.

    The result is cached, so do not modify it.
    """
    return _make_interpolation_matrix(ofdm_symbol_count, ROW_COUNT)


def split_into_segments(ofdm_symbol_count: int) -> list[slice]:
    """Divide a burst into the fewest segments of nearly equal length, each of at most 256 OFDM symbols."""
    segment_count = (ofdm_symbol_count + MAX_SEGMENT_SYMBOLS - 1) // MAX_SEGMENT_SYMBOLS
    return [
        slice(index * ofdm_symbol_count // segment_count, (index + 1) * ofdm_symbol_count // segment_count)
        for index in range(segment_count)
    ]


def make_example(
    received: ComplexArray, reference_symbols: ComplexArray, noise_power: float, gains: ComplexArray | None = None
) -> tuple[Example, ComplexArray]:
    """Normalize one segment of a burst, and resample it to images.

    Args:
        received: The demodulated resource grid, shape (ofdm_symbol_count, 48).
        reference_symbols: The transmitted values where they are known and zero elsewhere, in the same shape.
        noise_power: The noise power of one resource element.
        gains: The true channel gains in the same shape, for training.

    Returns:
        The example, and the normalization, shape (48,). Multiplying normalized gains by it restores the channel's
        amplitude, phase and delay.
    """
    reference_power = np.abs(reference_symbols) ** 2
    matched = received * reference_symbols.conj()
    path_gains = _DELAY_COMPENSATIONS @ matched.sum(0) / reference_power.sum()
    strongest_index = int(np.abs(path_gains).argmax())
    strongest_gain = path_gains[strongest_index]
    measured_power = np.sum(np.abs(received[reference_power > 0]) ** 2 - noise_power) / reference_power.sum()
    channel_power = max(measured_power, abs(strongest_gain) ** 2, _MIN_SNR * noise_power)
    common_gain = np.sqrt(channel_power) * np.exp(1j * np.angle(strongest_gain))
    normalization = common_gain * _DELAY_COMPENSATIONS[strongest_index].conj()

    gain_image = np.zeros((ROW_COUNT, COLUMN_COUNT), np.complex64)
    if gains is not None:
        gain_image[:] = _make_interpolation_matrix(ROW_COUNT, len(gains)) @ gains / normalization
    row_weights = make_row_weights(len(received))
    example = Example(
        matched=(row_weights.T @ matched / normalization).astype(np.complex64),
        pilots=(row_weights.T @ reference_power).astype(np.float32),
        noise_power=np.array(max(noise_power / channel_power, _MIN_NOISE_POWER), np.float32),
        symbols=np.array(len(received), np.float32),
        gains=gain_image,
    )
    return example, normalization


def stack_examples(examples: Sequence[Example]) -> Example:
    """Stack each field of `examples` along a new first axis."""
    return Example._make(np.stack(field_values) for field_values in zip(*examples, strict=True))


def get_examples_path(data_directory: Path, split: str) -> Path:
    """Return the path of the file that stores one `split` of a data set, such as `train` or `val`."""
    return data_directory / f"channels-{split}.npz"


def save_examples(data_directory: Path, split: str, examples: Example) -> None:
    """Write stacked `examples` atomically as one `split` of a data set."""
    with open_atomic(get_examples_path(data_directory, split)) as file:
        np.savez(file, format_version=FORMAT_VERSION, **examples._asdict())


def load_examples(data_directory: Path, split: str) -> Example:
    """Read the stacked examples of one `split` of a data set.

    Raises:
        InputError: If the file is missing, is damaged, or has another format version.
    """
    path = get_examples_path(data_directory, split)
    if not path.is_file():
        raise InputError(f"{data_directory}: contains no {path.name}; create it with `gensec data --channels N`")
    error_message = f"{path}: not a file of channel examples; create it with `gensec data --channels N`"
    with reraise_as_input_error(error_message, ValueError, KeyError, EOFError, BadZipFile), np.load(path) as archive:
        format_version = archive["format_version"]
        examples = Example._make(archive[name] for name in Example._fields)
    if format_version != FORMAT_VERSION:
        raise InputError(
            f"{path}: has format version {format_version}, but this release reads version {FORMAT_VERSION}; "
            "create it again with `gensec data --channels N`"
        )
    return examples
