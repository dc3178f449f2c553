"""The transmitter: splits payloads into frames, groups frames into bursts, and modulates the bursts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np

from gensec.phy.burst_layout import MAX_BURST_REAL_SYMBOLS, MAX_FRAMES_PER_BURST, BurstLayout
from gensec.phy.dsp import clip_iq
from gensec.phy.header import (
    CRC_BYTES,
    MAX_CODEC_BYTES,
    MAX_PAYLOAD_REAL_SYMBOLS,
    SEGMENT_REAL_SYMBOLS,
    Header,
    pack_headers,
)
from gensec.phy.modes import Mode
from gensec.phy.numerology import BURST_RMS
from gensec.phy.ofdm import modulate_ofdm
from gensec.phy.peak_limiter import clip_and_filter
from gensec.phy.power_levels import POWER_LEVELS
from gensec.phy.preamble import make_preamble
from gensec.phy.resource_grid import MAX_SYMBOL_COUNT, get_scrambling_grid, pack_complex_symbols
from gensec.phy.spreading import needs_spreading, spread_in_place
from gensec_models.base.arrays import ComplexArray, FloatArray
from gensec_models.base.errors import InputError


@dataclass(frozen=True)
class Frame:
    """A payload, or a fragment of one, that fits in a burst.

    Attributes:
        symbols: Up to 131,072 real symbols, of mean square 1.
        header: The frame's header, or None to send none.

    Raises:
        InputError: If `symbols` is complex, or the header's side information is too long.
    """

    symbols: FloatArray
    header: Header | None

    def __post_init__(self) -> None:
        if np.iscomplexobj(self.symbols):
            raise InputError("a payload must hold reals, but its symbols are complex; pass each one as two reals")
        if self.header and len(self.header.codec_bytes) > MAX_CODEC_BYTES:
            raise InputError(
                f"the codec's side information of {len(self.header.codec_bytes)} bytes is too long for a header; "
                f"shorten it to at most {MAX_CODEC_BYTES} bytes"
            )


PROBE_FRAME = Frame(symbols=np.zeros(0), header=None)
"""A frame without header or payload. Its burst lets the receiver measure the SNR."""


@dataclass(frozen=True)
class Burst:
    """A modulated burst.

    Attributes:
        samples: The complex baseband samples. Above power level 0, they include a filter tail of 24 samples at each
            end, which `layout.sample_count` does not count.
        layout: The burst's parameters.
    """

    samples: ComplexArray
    layout: BurstLayout


def split_payload(
    symbols: FloatArray, header: Header | None, max_frame_length: int = MAX_BURST_REAL_SYMBOLS
) -> list[Frame]:
    """Convert a payload to one frame, or to several fragments if it is longer than `max_frame_length`.

    Args:
        symbols: 1 to 1,000,000 real symbols, of mean square 1.
        header: The payload's header. Each fragment gets a copy with `length` and `part` set.
        max_frame_length: The maximum number of real symbols in a frame. It must be a whole number of segments.

    Raises:
        InputError: If the payload is empty, too long or not finite, or must be fragmented but has no header.
    """
    length = len(symbols)
    if not 0 < length <= MAX_PAYLOAD_REAL_SYMBOLS:
        raise InputError(f"a payload must have 1 to {MAX_PAYLOAD_REAL_SYMBOLS:,} symbols, but this one has {length:,}")
    if not np.isfinite(symbols).all():
        raise InputError("a payload contains NaN or infinite symbols; check the encoder's output")
    if length <= max_frame_length:
        return [Frame(symbols=symbols, header=header)]
    if header is None:
        raise InputError(
            f"a payload of {length:,} symbols spans several bursts, and so needs a header; "
            f"enable the header, or send at most {max_frame_length:,} symbols"
        )
    fragments = []
    for start in range(0, length, max_frame_length):
        fragment_header = replace(header, length=length, part=start // SEGMENT_REAL_SYMBOLS)
        fragments.append(Frame(symbols=symbols[start : start + max_frame_length], header=fragment_header))
    return fragments


def _stack_payloads(frames: Sequence[Frame], max_length: int) -> ComplexArray:
    """Return each frame's first `max_length` real symbols as a row of complex symbols. An odd count gets a zero."""
    length = min(len(frames[0].symbols), max_length)
    real_symbols = np.zeros((len(frames), length + length % 2), np.float32)
    for row, frame in zip(real_symbols, frames, strict=True):
        row[:length] = frame.symbols[:length]
    return pack_complex_symbols(real_symbols)


def create_layout(frames: Sequence[Frame], mode: Mode, power_level: int = 0) -> BurstLayout | None:
    """Return the layout of a burst that carries `frames`, or None if they cannot share a burst.

    Args:
        frames: Frames of equal length, either all with a header or all without.
        mode: The burst mode.
        power_level: An index into `POWER_LEVELS`.
    """
    frame_length = len(frames[0].symbols)
    if len(frames) > MAX_FRAMES_PER_BURST or len(frames) * frame_length > MAX_BURST_REAL_SYMBOLS:
        return None
    headers = [frame.header for frame in frames if frame.header]
    if not all(header.can_precede(next_header) for header, next_header in pairwise(headers)):
        return None
    layout = BurstLayout(
        mode=mode,
        frame_length=frame_length,
        header_byte_count=len(pack_headers(headers)) + CRC_BYTES if headers else 0,
        frame_count=len(frames),
        power_level=power_level,
        is_spread=needs_spreading(_stack_payloads(frames, SEGMENT_REAL_SYMBOLS)),
        is_fragment=bool(headers and headers[0].length),
    )
    return layout if layout.symbol_count <= MAX_SYMBOL_COUNT else None


def _build_grid(frames: Sequence[Frame], layout: BurstLayout) -> ComplexArray:
    """Return the burst's scrambled resource grid."""
    payloads = _stack_payloads(frames, layout.frame_length)
    if layout.is_spread:
        spread_in_place(payloads)
    headers = [frame.header for frame in frames if frame.header]
    grid = layout.get_reference_grid(layout.encode_headers(headers)) if headers else layout.get_reference_grid().copy()
    grid.ravel()[layout.payload_indices] = payloads
    grid *= get_scrambling_grid()[: len(grid)]
    return grid


def modulate_with_layout(frames: Sequence[Frame], layout: BurstLayout) -> Burst:
    """Modulate `frames` into one burst, with a `layout` of either air format that was created for them."""
    power_level = POWER_LEVELS[layout.power_level]
    # The limiter takes less from the preamble's constant envelope than from the OFDM symbols, so it gets less drive.
    preamble_scale = 10 ** ((power_level.gain_db - power_level.drive_db) / 20)
    preamble = make_preamble(layout.mode.chirp_samples) * preamble_scale
    samples = np.concatenate([preamble, modulate_ofdm(_build_grid(frames, layout))])
    samples *= BURST_RMS * 10 ** (power_level.drive_db / 20)
    if layout.power_level > 0:
        samples = clip_and_filter(samples)
    return Burst(samples=clip_iq(samples), layout=layout)


def _get_aggregation_key(frame: Frame) -> tuple[int, bool]:
    """Return the properties in which all frames of a burst must agree."""
    return len(frame.symbols), frame.header is None


def modulate_burst(frames: Sequence[Frame], mode: Mode, level: int = 0) -> Burst:
    """Modulate frames into one burst.

    Args:
        frames: Up to 64 frames of equal length, with at most 131,072 real symbols in total. Their headers, if any,
            must name the same codec and have increasing sequence numbers.
        mode: The burst mode, such as `mode_for(snr_db)`.
        level: The power level, from 0 to 7. At level 0, the RMS amplitude is 12 dB below full scale.

    Returns:
        The burst, with I and Q clipped to the full scale of 1.

    Raises:
        InputError: If the frames cannot share a burst.
    """
    are_compatible = len({_get_aggregation_key(frame) for frame in frames}) == 1
    layout = create_layout(frames, mode, level) if are_compatible else None
    if layout is None:
        raise InputError(
            f"these {len(frames)} frames cannot share a burst; pass 1 to {MAX_FRAMES_PER_BURST} frames of one size and "
            f"codec, with increasing sequence numbers and at most {MAX_BURST_REAL_SYMBOLS:,} real symbols in total"
        )
    return modulate_with_layout(frames, layout)


def aggregate_frames(
    frames: Iterable[Frame], layout_factory: Callable[[Sequence[Frame]], BurstLayout | None]
) -> Iterator[tuple[Sequence[Frame], BurstLayout]]:
    """Group consecutive frames into bursts, with as many frames in each burst as can share it.

    Args:
        frames: The frames, in transmission order.
        layout_factory: Returns the layout for a group of frames, or None if they cannot share a burst. It must accept
            every single frame.

    Yields:
        The frames and the layout of each burst.
    """
    for _, compatible_frames in groupby(frames, _get_aggregation_key):
        remaining = list(compatible_frames)
        while remaining:
            group, layout = _find_longest_group(remaining, layout_factory)
            yield group, layout
            remaining = remaining[len(group) :]


def _find_longest_group(
    frames: Sequence[Frame], layout_factory: Callable[[Sequence[Frame]], BurstLayout | None]
) -> tuple[Sequence[Frame], BurstLayout]:
    """Return the longest prefix of `frames` that can share a burst, and its layout."""
    for frame_count in range(min(len(frames), MAX_FRAMES_PER_BURST), 0, -1):
        layout = layout_factory(frames[:frame_count])
        if layout is not None:
            return frames[:frame_count], layout
    raise RuntimeError(f"a frame of {len(frames[0].symbols):,} symbols fits in no burst; use split_payload first")
