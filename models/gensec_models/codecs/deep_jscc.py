"""An adapter that turns an image autoencoder, as DeepJSCC papers write it, into a codec."""

import hashlib
import inspect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from math import ceil, prod
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gensec_models.base.arrays import FloatArray, Item
from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.base.limits import DENSE_CODEC_RATES
from gensec_models.base.modality import Modality
from gensec_models.codecs.interface import Capabilities, DoesNotFit, Encoded, Received
from gensec_models.codecs.link_aware import BatchCodec, DecodeContext, Decoded, EncodeContext, LinkAwareCodec
from gensec_models.images.geometry import ImageGeometry
from gensec_models.images.image import Image, composite_on_white
from gensec_models.images.modality import Pictures
from gensec_models.nn.device import choose_device

ImageSize = tuple[int, int]
"""Width and height in pixels."""

_MAX_BATCH_PIXELS = 2**18
"""Larger batches are no faster on a CPU, and would fill the memory."""
_SNR_SHAPES = {"column": (-1, 1), "vector": (-1,), "number": ()}
_PROBE_SNR_DB = 10.0
"""The SNR that the encoder gets when it is run only to measure its output's shape or power."""
_MIN_PROBE_SIDE = 32
_PROBE_BRIGHTNESSES = (0.3, 0.6, 1)
_MAX_POWER_RATIO = 1.0005
"""An encoder whose output power varies by more than this between the probe images does not normalize it."""
_MIN_MEAN_SNR = 1e-9


class _SymbolLayout(NamedTuple):
    """The shape of the encoder's output for one image, with its tiles on the first axis, and whether it is complex."""

    shape: torch.Size
    is_complex: bool

    @property
    def real_symbol_count(self) -> int:
        return prod(self.shape) * (2 if self.is_complex else 1)


def _takes_snr(module: nn.Module) -> bool:
    """Return whether `module.forward` has a second argument that is required, or that has `snr` in its name."""
    parameters = list(inspect.signature(module.forward).parameters.values())
    if len(parameters) < 2:
        return False
    second = parameters[1]
    is_required = second.default is second.empty and second.kind is second.POSITIONAL_OR_KEYWORD
    return is_required or "snr" in second.name.lower()


def _hash_weights(*modules: nn.Module) -> str:
    """Return the SHA-256 of the names and values in the modules' state dictionaries, in hexadecimal."""
    digest = hashlib.sha256()
    for module in modules:
        for name, tensor in module.state_dict().items():
            digest.update(name.encode())
            digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def _group_indices_by_size(sizes: Iterable[ImageSize]) -> dict[ImageSize, list[int]]:
    """Return the indices at which each size occurs, since only images of one size can share a batch."""
    indices_by_size = defaultdict(list)
    for index, size in enumerate(sizes):
        indices_by_size[size].append(index)
    return indices_by_size


class DeepJscc(LinkAwareCodec, BatchCodec):
    """A codec made of your trained image encoder and decoder. Subclass it, and pass them to `super().__init__`.

    A module whose `forward` has a second argument also gets the SNR in dB.

    Args:
        encoder: Maps images on white, shape (batch, 3, height, width), to real or complex symbols of any shape.
        decoder: Maps those symbols, with noise added, back to images.
        multiple: Images are padded until both sides are multiples of this many pixels.
        tile: For a model that takes only one size: the side of the squares into which images are cut.
        power: The mean of |symbol|² that the decoder expects. It is required unless the encoder normalizes its output.
        pixel_range: The values of black and white at the encoder's input and the decoder's output.
        snr_as: How the SNR is passed: `column` is shape (batch, 1), `vector` is (batch,), and `number` is a float.
        device: `auto`, `cpu` or `cuda`.
    """

    rates: Sequence[int] = range(1, DENSE_CODEC_RATES.stop)
    equaliser = "zero-forced"
    modality: Modality = Pictures()
    capabilities = Capabilities(variable_length=True, mutates_input=False)
    max_batch_size = 64

    def __init__(
        self,
        encoder: nn.Module,
        decoder: nn.Module,
        multiple: int = 16,
        tile: int | None = None,
        power: float | None = None,
        pixel_range: tuple[float, float] = (0, 1),
        snr_as: Literal["column", "vector", "number"] = "column",
        device: str = "auto",
    ) -> None:
        self.name = getattr(self, "name", type(self).__name__)
        if snr_as not in _SNR_SHAPES:
            raise InputError(f"codec {self.name}: snr_as={snr_as!r} must be column, vector or number")
        for option_name, value in (("multiple", multiple), ("tile", tile), ("power", power)):
            if value is not None and not value > 0:
                raise InputError(f"codec {self.name}: {option_name}={value} must be positive")
        self._device, self.device_description = choose_device(device)
        self._encoder = encoder.to(self._device).eval()
        self._decoder = decoder.to(self._device).eval()
        self._size_multiple = tile or multiple
        self._tile_side = tile
        self._black_level = pixel_range[0]
        self._pixel_span = np.ptp(pixel_range)
        self._snr_shape = _SNR_SHAPES[snr_as]
        self.sha256 = _hash_weights(encoder, decoder)
        self.model_id = int(self.sha256[:4], 16)
        self._get_symbol_layout = cache(self._measure_symbol_layout)
        self._symbol_power = power or self._measure_symbol_power()

    def describe(self) -> dict[str, str]:
        """Return the codec's name as its label, and the hash of the weights."""
        return {"label": self.name, "model_sha256": self.sha256}

    @torch.inference_mode()
    def _run_module(self, module: nn.Module, inputs: Tensor, snrs_db: Tensor, pixels_per_input: int) -> Tensor:
        """Run the encoder or the decoder in batches of bounded size, and return its outputs on the CPU."""
        takes_snr = _takes_snr(module)
        takes_scalar_snr = takes_snr and not self._snr_shape
        batch_size = 1 if takes_scalar_snr else max(_MAX_BATCH_PIXELS // pixels_per_input, 1)
        snr_batches = snrs_db.to(self._device).split(batch_size)
        outputs = []
        for batch, batch_snrs_db in zip(inputs.split(batch_size), snr_batches, strict=True):
            arguments: list[Tensor | float] = [batch.to(self._device)]
            if takes_snr:
                arguments.append(float(batch_snrs_db) if takes_scalar_snr else batch_snrs_db.view(self._snr_shape))
            with reraise_as_input_error(
                f"codec {self.name}: its model fails on {tuple(batch.shape)}; see `tile`:", RuntimeError
            ):
                output = module(*arguments)
            if not isinstance(output, Tensor) or len(output) != len(batch):
                raise InputError(f"codec {self.name}: each module must give one tensor, with the batch first")
            outputs.append(output.cpu())
        return torch.cat(outputs)

    def _run_encoder(self, tiles: Tensor, snrs_db: Tensor) -> Tensor:
        """Encode tiles with values from 0 to 1, shape (tile_count, 3, height, width), each for its SNR."""
        inputs = self._black_level + self._pixel_span * tiles
        return self._run_module(self._encoder, inputs, snrs_db, pixels_per_input=tiles[0, 0].numel())

    def _measure_symbol_power(self) -> float:
        """Return the mean |symbol|² of the encoder's output, or raise InputError if it depends on the image."""
        side = self._tile_side or self._size_multiple * ceil(_MIN_PROBE_SIDE / self._size_multiple)
        generator = torch.Generator().manual_seed(0)
        powers = []
        for brightness in _PROBE_BRIGHTNESSES:
            probe = brightness * torch.rand(1, 3, side, side, generator=generator)
            symbols = self._run_encoder(probe, torch.tensor([_PROBE_SNR_DB]))
            powers.append(float(symbols.abs().square().mean()))
        if not 0 < max(powers) < _MAX_POWER_RATIO * min(powers):
            raise InputError(
                f"codec {self.name}: its encoder's power varies with the image; give the `power` to which your "
                "channel layer scaled the symbols, as their mean |symbol|²"
            )
        return powers[0]

    def _get_padded_size(self, size: ImageSize) -> ImageSize:
        """Round the width and the height up to the multiple that the model needs."""
        width, height = size
        return width + -width % self._size_multiple, height + -height % self._size_multiple

    def _cut_into_tiles(self, rgb: FloatArray) -> Tensor:
        """Pad an image, shape (height, width, 3), and return its tiles, or itself, as the encoder's batch."""
        width, height = self._get_padded_size((rgb.shape[1], rgb.shape[0]))
        padded = np.pad(rgb, ((0, height - rgb.shape[0]), (0, width - rgb.shape[1]), (0, 0)), "edge")
        tile_height = self._tile_side or height
        tile_width = self._tile_side or width
        grid = torch.from_numpy(padded).view(height // tile_height, tile_height, width // tile_width, tile_width, 3)
        return grid.permute(0, 2, 4, 1, 3).flatten(0, 1).contiguous()

    def _assemble_image(self, tiles: Tensor, framing: ImageGeometry) -> Item:
        """Undo `_cut_into_tiles` and the pixel range on the decoder's output, and return an opaque image."""
        padded_width, padded_height = self._get_padded_size(framing.size)
        tile_height = self._tile_side or padded_height
        tile_width = self._tile_side or padded_width
        if tiles.shape[1:] != (3, tile_height, tile_width):
            raise InputError(f"codec {self.name}: its decoder gave {tuple(tiles.shape[1:])}; see `multiple` and `tile`")
        grid = tiles.reshape(padded_height // tile_height, padded_width // tile_width, 3, tile_height, tile_width)
        padded = grid.permute(0, 3, 1, 4, 2).reshape(padded_height, padded_width, 3)
        width, height = framing.size
        rgb = padded[:height, :width].float().nan_to_num().numpy()
        rgb = ((rgb - self._black_level) / self._pixel_span).clip(0, 1)
        return Image(np.dstack([rgb, np.ones((height, width))]), framing.camera).to_array()

    def _measure_symbol_layout(self, size: ImageSize) -> _SymbolLayout:
        """Encode a black tile to find the symbols' layout, which a receiver has no other way to know."""
        width, height = size
        tiles = self._cut_into_tiles(np.zeros((height, width, 3), np.float32))
        symbols = self._run_encoder(tiles[:1], torch.tensor([_PROBE_SNR_DB]))
        return _SymbolLayout(torch.Size((len(tiles), *symbols.shape[1:])), symbols.is_complex())

    def rate_for(self, item: Item, snr_db: float) -> int:
        """Return the number of real symbols that the encoder gives for an image of this size."""
        return min(self._get_symbol_layout(Image.from_array(item).size).real_symbol_count, self.rates[-1])

    def encode_batch(self, items: Sequence[Item], snrs_db: Sequence[float]) -> list[Encoded]:
        """Encode each image for its SNR. Each image or tile is normalized to power 1 alone, whatever its batch."""
        images = [Image.from_array(item) for item in items]
        encoded_by_index = {}
        for size, indices in _group_indices_by_size(image.size for image in images).items():
            tiles = torch.cat([self._cut_into_tiles(composite_on_white(images[index].pixels)) for index in indices])
            image_snrs_db = torch.tensor([float(snrs_db[index]) for index in indices])
            symbols = self._run_encoder(tiles, image_snrs_db.repeat_interleave(len(tiles) // len(indices)))
            tile_symbols = (torch.view_as_real(symbols) if symbols.is_complex() else symbols).flatten(1).float()
            tile_symbols = nn.functional.normalize(tile_symbols) * tile_symbols.shape[1] ** 0.5
            payloads = tile_symbols.view(len(indices), -1).numpy()
            if not np.isfinite(payloads).all():
                raise InputError(f"codec {self.name}: its encoder gave symbols that are not finite")
            for index, payload in zip(indices, payloads, strict=True):
                encoded_by_index[index] = Encoded(payload, ImageGeometry(size, images[index].camera).to_bytes())
        return [encoded_by_index[index] for index in range(len(items))]

    def encode_payload(self, item: Item, context: EncodeContext) -> Encoded:
        """Encode one image. The side information is its size and camera."""
        width, height = Image.from_array(item).size
        symbol_count = self._get_symbol_layout((width, height)).real_symbol_count
        if symbol_count > context.rate:
            raise DoesNotFit(
                f"rate={context.rate} is too small for this {width} x {height} image, which needs {symbol_count} "
                "real symbols; raise --rate"
            )
        return self.encode_batch([item], [context.snr_db])[0]

    def decode_payload(self, received: Received, context: DecodeContext) -> Decoded:
        """Check a frame, and pack its symbols, mean SNR in dB and side information for `generate_batch`."""
        side_info = received.side_info or b""
        try:
            framing = ImageGeometry.from_bytes(side_info)
        except ValueError:
            return Decoded(None)
        if len(received.symbols) != self._get_symbol_layout(framing.size).real_symbol_count:
            return Decoded(None)
        snr_db = np.clip(10 * np.log10(max(received.snr.mean(), _MIN_MEAN_SNR)), *self.snr_range_db)
        fields = [("symbols", "f4", received.symbols.shape), ("snr_db", "f4", ()), ("framing", "u1", (len(side_info),))]
        return Decoded(np.array((received.symbols, snr_db, list(side_info)), fields))

    def generate_batch(self, features: Sequence[Item]) -> list[Item]:
        """Run the decoder on the results of `decode`, in one batch for each image size."""
        framings = [ImageGeometry.from_bytes(feature["framing"].tobytes()) for feature in features]
        images_by_index = {}
        for size, indices in _group_indices_by_size(framing.size for framing in framings).items():
            layout = self._get_symbol_layout(size)
            tile_count = layout.shape[0]
            symbols = torch.from_numpy(np.stack([features[index]["symbols"] for index in indices]))
            if layout.is_complex:
                symbols = torch.view_as_complex(symbols.view(-1, 2)) / 2**0.5
            inputs = symbols.view(-1, *layout.shape[1:]) * self._symbol_power**0.5
            snrs_db = torch.tensor([float(features[index]["snr_db"]) for index in indices])
            pixels_per_tile = prod(self._get_padded_size(size)) // tile_count
            tiles = self._run_module(self._decoder, inputs, snrs_db.repeat_interleave(tile_count), pixels_per_tile)
            for index, image_tiles in zip(indices, tiles.split(tile_count), strict=True):
                images_by_index[index] = self._assemble_image(image_tiles, framings[index])
        return [images_by_index[index] for index in range(len(features))]

    def generate_item(self, feature: Item) -> Item:
        """Run the decoder on one result of `decode`."""
        return self.generate_batch([feature])[0]
