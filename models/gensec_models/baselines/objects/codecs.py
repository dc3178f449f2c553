"""The baseline codecs of small objects: adaptive digital, fixed digital, the capacity bound, and uncoded analog."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gensec_models.base.arrays import FloatArray, Item
from gensec_models.base.limits import OBJECT_POINT_COUNT, POINT_CODEC_RATES
from gensec_models.base.modality import Modality
from gensec_models.baselines import fixed_modulation
from gensec_models.baselines.objects.source_coders import SOURCE_CODER_LABELS, decode_message, find_best_message
from gensec_models.baselines.objects.upsampling import upsample_points
from gensec_models.baselines.options import validate_choice
from gensec_models.clouds.modality import Clouds
from gensec_models.codecs.byte_codec import ByteCodec
from gensec_models.codecs.cloud import CloudCodec
from gensec_models.codecs.interface import Capabilities, DoesNotFit, Encoded, Received

FIXED_MODULATION_RATES = (*POINT_CODEC_RATES, 1536, 2048, 3072, 4096, 8192)
CONTINUOUS_RATES = range(POINT_CODEC_RATES[0], FIXED_MODULATION_RATES[-1] + 1)

_ADAPTIVE_CODEC_IDS = {"octree-entropy": 2, "octree": 3, "draco": 4}
"""These take as few header bits as the point codec's, since the header is much of a small object's airtime."""
_EMPTY_FRAME_MARKER = b"\0"
"""Side information that marks a frame whose cloud did not fit."""
_AMPLITUDE_STEPS = 128
"""`AnalogPoints` sends its RMS amplitude as one byte, in steps of 1/128."""
_TYPICAL_AMPLITUDE = 0.6
"""About 1/sqrt(3): the RMS coordinate of a cloud of RMS radius 1. It is assumed if the header is lost."""
_ANALOG_SPREAD = 1.5
"""The side of the cube that each analog point is spread into, times the square root of the point count."""


class AdaptiveObjectCodec(ByteCodec):
    """Compresses a small object into all the bytes that the link's adaptive LDPC can carry.

    Args:
        source: A key of `SOURCE_CODER_LABELS`.
        margin_db: See `ByteCodec`.
        fixed_snr_db: See `ByteCodec`.
    """

    rates: Sequence[int] = CONTINUOUS_RATES
    modality: Modality = Clouds()

    def __init__(self, source: str, margin_db: float | None, fixed_snr_db: float | None) -> None:
        super().__init__(margin_db, fixed_snr_db)
        self._source_coder = source
        self.name = f"{source}+adaptive"
        self.capabilities = replace(self.capabilities, codec_id=_ADAPTIVE_CODEC_IDS[source])

    def choose_rate(self, snr_db: float) -> int:
        """Return the point codec's largest rate."""
        return POINT_CODEC_RATES[-1]

    def compress(self, item: Item, most_bytes: int) -> bytes:
        """Return the source coder's best message of exactly `most_bytes` bytes."""
        message = find_best_message(self._source_coder, item.tobytes(), 8 * most_bytes)
        if message is None:
            raise DoesNotFit(f"the {SOURCE_CODER_LABELS[self._source_coder]} needs more bytes")
        return message.to_bytes(most_bytes, "little")

    def decompress(self, content: bytes) -> Item | None:
        """Decode a message to 1,024 normalized points."""
        if not content:
            return None
        return decode_message(self._source_coder, int.from_bytes(content, "little"), 8 * len(content))


class FixedModulationCodec(CloudCodec):
    """A source coder, a rate-1/2 LDPC code and a fixed modulation. A cloud that does not fit is a failed frame.

    Args:
        source: A key of `SOURCE_CODER_LABELS`.
        modulation: `bpsk`, `qpsk` or `16qam`.
    """

    rates = FIXED_MODULATION_RATES
    equaliser = "zero-forced"

    def __init__(self, source: str = "octree-entropy", modulation: str = "qpsk") -> None:
        self._source_coder = validate_choice("source", source, SOURCE_CODER_LABELS)
        self._modulation = validate_choice("modulation", modulation, fixed_modulation.BITS_PER_SYMBOL)
        self.name = f"{source}+ldpc+{modulation}"

    def describe(self) -> dict[str, str]:
        """Return a label that names the source coder, the code and the modulation."""
        return {"label": f"{SOURCE_CODER_LABELS[self._source_coder]}, rate-1/2 LDPC, {self._modulation.upper()}"}

    def encode_shape(self, points: FloatArray, snr_db: float, rate: int) -> Encoded:
        """Send the source coder's best message for the bits that `rate` carries. The SNR is not used."""
        bit_count = fixed_modulation.count_information_bits(rate, self._modulation)
        message = find_best_message(self._source_coder, points.tobytes(), bit_count)
        if message is None:
            return Encoded(np.zeros(rate), side_info=_EMPTY_FRAME_MARKER)
        bits = np.array([(message >> index) & 1 for index in range(bit_count)])
        return Encoded(fixed_modulation.encode_frame(bits, self._modulation), source_bits=bit_count)

    def decode_shape(self, received: Received) -> FloatArray | None:
        """Decode the LDPC code and then the message. Return None if either fails, or if the frame is empty."""
        bit_count = fixed_modulation.count_information_bits(len(received.symbols), self._modulation)
        if received.side_info or bit_count < fixed_modulation.MIN_INFORMATION_BITS:
            return None
        bits = fixed_modulation.decode_frame(received, self._modulation)
        if bits is None:
            return None
        message = sum(int(bit) << index for index, bit in enumerate(bits))
        return decode_message(self._source_coder, message, len(bits))


class CapacityBound(CloudCodec):
    """A source coder that gets every bit of the Shannon capacity of each frame's channel, free of errors.

    It is a bound and not a scheme: the decoder compresses the cloud that the encoder was last given. So it runs only
    in a sweep.

    Args:
        source: A key of `SOURCE_CODER_LABELS`.
    """

    rates = CONTINUOUS_RATES
    capabilities = Capabilities(is_theoretical_bound=True, supports_airtime_matching=True)

    def __init__(self, source: str = "octree-entropy") -> None:
        self._source_coder = validate_choice("source", source, SOURCE_CODER_LABELS)
        self._last_point_bytes = b""
        self.name = f"{source}+capacity"

    def describe(self) -> dict[str, str]:
        """Return a label that names the source coder, and says that this is a bound."""
        return {"label": f"{SOURCE_CODER_LABELS[self._source_coder]} at capacity (bound)"}

    def encode_shape(self, points: FloatArray, snr_db: float, rate: int) -> Encoded:
        """Keep the cloud for the decoder, and send dummy symbols with which the receiver measures the channel."""
        self._last_point_bytes = points.tobytes()
        return Encoded(np.resize([1.0, -1.0], rate))

    def decode_shape(self, received: Received) -> FloatArray | None:
        """Return the last cloud as the source coder reconstructs it from this frame's capacity in bits."""
        if not self._last_point_bytes:
            return None
        capacity_bits = int(np.ceil(np.log2(1 + received.snr).sum() / 2))
        message = find_best_message(self._source_coder, self._last_point_bytes, capacity_bits)
        return None if message is None else decode_message(self._source_coder, message, capacity_bits)


class AnalogPoints(CloudCodec):
    """Sends the coordinates of the first points, in farthest-point order, as uncoded amplitudes.

    Args:
        repeats: How many times each coordinate is sent.
    """

    name = "analog-points"
    rates = CONTINUOUS_RATES
    equaliser = "zero-forced"
    capabilities = Capabilities(supports_airtime_matching=True)

    def __init__(self, repeats: int = 1) -> None:
        self._repetition_count = repeats

    def describe(self) -> dict[str, str]:
        """Return the legend's label."""
        return {"label": "uncoded analog points"}

    def _count_coordinates(self, rate: int) -> int:
        """Return the distinct coordinates in `rate` symbols: those of 2 to 1,024 whole points."""
        point_count = rate // (3 * self._repetition_count)
        return 3 * min(max(point_count, 2), OBJECT_POINT_COUNT)

    def encode_shape(self, points: FloatArray, snr_db: float, rate: int) -> Encoded:
        """Repeat the coordinates cyclically to `rate` symbols, and send their RMS amplitude as side information."""
        symbols = np.resize(points.ravel()[: self._count_coordinates(rate)], rate)
        amplitude = np.sqrt(np.mean(symbols**2))
        return Encoded(symbols / amplitude, side_info=bytes([min(round(_AMPLITUDE_STEPS * amplitude), 255)]))

    def decode_shape(self, received: Received) -> FloatArray:
        """Combine the repetitions of each coordinate into its LMMSE estimate, and upsample to 1,024 points."""
        rate = len(received.symbols)
        coordinate_indices = np.arange(rate) % self._count_coordinates(rate)
        amplitude = received.side_info[0] / _AMPLITUDE_STEPS if received.side_info else _TYPICAL_AMPLITUDE
        weighted_sums = np.bincount(coordinate_indices, received.snr * received.symbols)
        total_snrs = np.bincount(coordinate_indices, received.snr)
        points = (amplitude * weighted_sums / (1 + total_snrs)).reshape(-1, 3)
        return upsample_points(points, cube_side=_ANALOG_SPREAD / np.sqrt(len(points)))
