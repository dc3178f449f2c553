"""The codec interface: what a model must do to run in `loopback`, `tx`, `rx`, `sweep` and GNU Radio Companion."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Literal

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray, Item
from gensec_models.base.errors import InputError
from gensec_models.base.medium import Source
from gensec_models.base.metric import Metric, Scores
from gensec_models.base.modality import Modality

__all__ = [
    "Capabilities",
    "Codec",
    "CodecBase",
    "DoesNotFit",
    "Encoded",
    "Equalizer",
    "Metric",
    "Received",
    "get_modality",
]

Equalizer = Literal["raw", "zero-forced", "lmmse"]

_MIN_ERROR_VARIANCE = 1e-9
"""Limits the SNR that a reliability of 1 stands for to 90 dB."""
_MODALITY_OVERRIDES = ("suffixes", "known_metrics", "load", "save", "metrics", "outage_metrics")
"""The members of a modality that a codec may define itself."""


class DoesNotFit(InputError):
    """Raised by `encode` if an object needs more symbols than the rate allows. The link skips it and continues."""


@dataclass(frozen=True)
class Encoded:
    """An encoder's output for one frame.

    Attributes:
        symbols: Real symbols of mean square 1, shape (rate,).
        side_info: Bytes for the frame header. Up to 40 always fit.
        source_bits: For a digital codec, the length of the source coder's output in bits.
        headerless: Symbols to send in place of `symbols` if the header is off. It is needed only where `symbols`
            cannot be decoded without `side_info`.
    """

    symbols: FloatArray
    side_info: bytes = b""
    source_bits: int | None = None
    headerless: FloatArray | None = None


@dataclass(frozen=True)
class Received:
    """A decoder's input for one frame.

    Attributes:
        symbols: Real symbols after the codec's `equaliser`, shape (rate,). They are 0 where nothing arrived.
        reliability: SNR / (1 + SNR) of each symbol, from 0 (lost) to 1 (noise-free), shape (rate,).
        side_info: The encoder's side information, or None if the header was off or failed its CRC.
    """

    symbols: FloatArray
    reliability: FloatArray
    side_info: bytes | None

    @property
    def snr(self) -> FloatArray:
        """The linear SNR of each symbol."""
        error_variance: FloatArray = np.maximum(1 - self.reliability, _MIN_ERROR_VARIANCE)
        return self.reliability / error_variance

    @property
    def weighted(self) -> FloatArray:
        """Each zero-forced symbol times its linear SNR, for a codec whose `equaliser` is `lmmse`.

        Adding these values over repetitions of a symbol is maximum-ratio combining.
        """
        return self.symbols * (1 + self.snr)


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """How the link and the sweeps must treat a codec. The defaults are safe for any codec.

    Attributes:
        variable_length: A payload may have fewer symbols than the rate, so it cannot be decoded without a header.
        sends_side_info: False promises that side information is never mistaken for a tile position, which shortens
            the header of a tile.
        mutates_input: False promises that no stage modifies its input array, which saves a copy.
        uses_surface_points: `extract_feature` gets more points of a cloud's file, after its 1,024.
        codec_id: A fixed identifier for frame headers, in place of the hash of the codec's name.
        is_theoretical_bound: The decoder uses information that did not cross the channel, so only sweeps accept it.
        supports_airtime_matching: `rates` is a range, from which a sweep picks the rate that takes the same airtime
            as the codec that it is compared with.
        accepts_shared_scans: In a sweep, it encodes a scan as another codec read it, so both get the same input.
        accepts_shared_objects: The same for small objects.
    """

    variable_length: bool = False
    sends_side_info: bool = True
    mutates_input: bool = True
    uses_surface_points: bool = False
    codec_id: int | None = None
    is_theoretical_bound: bool = False
    supports_airtime_matching: bool = False
    accepts_shared_scans: bool = False
    accepts_shared_objects: bool = False


class CodecBase(ABC):
    """What a `Codec` and a `CodecDispatcher` have in common: identity, rates, files and metrics.

    The file and metric members default to those of `modality`, and a subclass may replace any of them.
    """

    name: str
    """Identifies the codec in frame headers."""
    rates: Sequence[int]
    """The numbers of real symbols that it can send in a frame, each up to 1,000,000."""
    modality: Modality = Modality()
    """The kind of object that it sends: by default, plain arrays in `.npy` files."""
    capabilities: Capabilities = Capabilities()
    """How the link and the sweeps must treat it."""
    model_id: int | None = None
    """A 16-bit identifier of the weights. A receiver rejects frames that carry another one."""
    sha256: str = ""
    """The hash of the weights in hexadecimal, which distinguishes models that have the same `model_id`."""
    device_description: str | None = None
    """Which device it runs on and why, for the terminal and for reports."""
    suffixes: tuple[str, ...]
    """If set, the file suffixes that `load` reads, in place of the modality's. `save` writes the first."""
    known_metrics: Mapping[str, Metric]
    """If set, how to display and rank each metric, in place of the modality's table."""

    def load(self, path: Path) -> Item:
        """Read the object in a file."""
        return self.modality.load(path)

    def save(self, item: Item, path: Path) -> None:
        """Write an object so that `load` reads it back."""
        self.modality.save(item, path)

    def read_sources(self, paths: Iterable[str | Path], tiles: int = 1) -> list[Source]:
        """Read the objects to send.

        Args:
            paths: Files and directories. If it is empty, the bundled samples are read.
            tiles: The number of tiles into which each point cloud is cut.
        """
        return get_modality(self).read_sources(paths, tiles)

    def metrics(self, sent: Item, received: Item) -> Scores:
        """Score a received object against the sent one. Plots show the first metric, and `best_of` ranks by it."""
        return self.modality.metrics(sent, received)

    def outage_metrics(self, sent: Item) -> Scores:
        """Score a failed frame. By default, these are the `metrics` of the modality's placeholder object."""
        return self.metrics(sent, self.modality.make_outage_placeholder(sent))

    def describe(self) -> dict[str, str]:
        """Return a `label` for legends, and optionally hashes of weights, for reports."""
        return {"label": self.name}

    def warm_up(self) -> None:  # noqa: B027
        """Do slow one-time work, such as compiling, before the first frame of a stream."""


class Codec(CodecBase):
    """Converts objects, which are NumPy arrays, to analog symbols and back.

    The transmitter calls `extract_feature` and then `encode`. The receiver calls `decode` and then `generate_item`.
    The two outer stages pass their input through unless a codec overrides them. The constructor's arguments are the
    options that a user can give after `--codec NAME,`.
    """

    snr_range_db: tuple[float, float] = (-inf, inf)
    """The SNR that `encode` gets is clipped to this range."""
    equaliser: Equalizer = "lmmse"
    """Which symbols `decode` gets. The channel is `y = |h| x + n`, with the phase corrected and `|h|^2` of mean 1 over
    the frame. `raw` is `y`, `zero-forced` is `y / |h|`, and `lmmse` is `y / |h|` times the reliability."""

    def choose_rate(self, snr_db: float) -> int:
        """Return the rate for `--rate auto` at this SNR. By default, it is the largest of `rates`."""
        return max(self.rates)

    def rate_for(self, item: Item, snr_db: float) -> int:
        """Return the rate for `--rate auto` for one object. Override it if objects differ in size."""
        return self.choose_rate(snr_db)

    def extract_feature(self, item: Item, keypoints: IntArray | None) -> Item:
        """Run the part of encoding that depends on neither SNR nor rate. `encode` gets the result.

        Args:
            item: The preprocessed object.
            keypoints: Indices of a cloud's keypoints in `item`, or None.
        """
        return item

    @abstractmethod
    def encode(self, item: Item, snr_db: float, rate: int) -> Encoded | FloatArray:
        """Encode one object.

        Args:
            item: The result of `extract_feature`.
            snr_db: The SNR that the transmitter expects on the channel.
            rate: The number of real symbols to return.

        Returns:
            `rate` real symbols of mean square 1: an array, or an `Encoded` if there is side information.

        Raises:
            DoesNotFit: The object needs more than `rate` symbols.
        """

    @abstractmethod
    def decode(self, received: Received) -> Item | None:
        """Decode one frame. Return the input of `generate_item`, or None if the frame cannot be decoded."""

    def generate_item(self, feature: Item) -> Item:
        """Build the object from the result of `decode`."""
        return feature


def get_modality(owner: CodecBase | Modality) -> Modality:
    """Return the modality of a codec, with the file and metric members that the codec defines itself.

    Args:
        owner: A codec or a dispatcher. A modality is returned unchanged, and so is a codec that inherits from one.
    """
    if isinstance(owner, Modality):
        return owner
    overrides = {}
    for name in _MODALITY_OVERRIDES:
        is_overridden = name in vars(owner) or getattr(type(owner), name, None) is not getattr(CodecBase, name, None)
        if is_overridden:
            overrides[name] = getattr(owner, name)
    return owner.modality.replace_attributes(**overrides) if overrides else owner.modality
