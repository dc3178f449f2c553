"""The image codec: GAM-3DSC's ASCM, and the designs that it is compared with, on the codec interface."""

from collections.abc import Sequence
from functools import cached_property
from math import ceil, gcd, inf
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gensec_models.base.arrays import BoolArray, FloatArray, IntArray, Item, NumericArray
from gensec_models.base.errors import InputError
from gensec_models.base.modality import Modality
from gensec_models.codecs.byte_codec import check_margin
from gensec_models.codecs.dispatch import CodecDispatcher, EncoderSelection
from gensec_models.codecs.hybrid import select_fec_scheme
from gensec_models.codecs.identity import get_codec_id
from gensec_models.codecs.interface import Capabilities, Codec, DoesNotFit, Encoded, Received
from gensec_models.codecs.link_aware import DecodeContext, Decoded, EncodeContext, LinkAwareCodec
from gensec_models.fec.protection import Protection
from gensec_models.imagecodec.legacy.image_payload_v1 import V1_SIDE_INFO, decode_v1_symbols, read_v1_manifest
from gensec_models.imagecodec.manifest import (
    MASK_SPANS,
    RMS_STEPS_PER_OCTAVE,
    STD_STEPS_PER_OCTAVE,
    Manifest,
    get_block_grid_shape,
)
from gensec_models.imagecodec.masking import BLOCK_SYMBOLS_BY_LEVEL, FeatureMask, allocate_mask, select_mask
from gensec_models.imagecodec.model import (
    BLOCK_SIZE,
    FEATURES_PER_PATCH,
    IMAGE_SNR_RANGE_DB,
    MAX_MASK_LEVEL,
    EqualizedFeatures,
)
from gensec_models.imagecodec.networks import PATCH_SIZE
from gensec_models.imagecodec.power import POWER_GROUP_COUNT, PowerAllocation, PowerScales
from gensec_models.imagecodec.weights import IMAGE_WEIGHTS
from gensec_models.images.geometry import ImageGeometry
from gensec_models.images.image import Image
from gensec_models.images.modality import Pictures
from gensec_models.nn.device import choose_device

DEFAULT_FEATURE_FRACTION = 0.2
IMAGE_RATES = tuple(mantissa << exponent for exponent in range(7, 17) for mantissa in range(8, 16))
"""Eight rates in each octave, from 1,024 to 983,040."""

_PHOTO_CODEC_NAME = "photo"
_LOW_SNR_PHOTO_CODEC_NAME = "weak photo"
_PHOTO_MODELS = {_PHOTO_CODEC_NAME: "ascm-photos", _LOW_SNR_PHOTO_CODEC_NAME: "ascm-weak"}
"""The weights to which `ascm` dispatches opaque images, by the codec name in their frame headers."""
_LOW_SNR_THRESHOLD_DB = 5.5
_MAX_SNR_ABOVE_TRAINING_DB = 15
"""The decoder gets worse if it is told of an SNR far above those that it was trained for."""

_FADE_MARGIN_FRACTIONS = (1, 0.8, 0.6, 0.4, 0.2)
"""The fractions of the fade margin that are tried for the manifest's FEC, until the payload fits."""
_MAX_MANIFEST_FRACTION = 0.4
"""The largest fraction of the rate that the manifest may take for the sake of a fade margin."""
_TYPICAL_LOG_STDS = (0, 1) * 13
_WORST_CASE_LOG_STDS = (0, 12) * (POWER_GROUP_COUNT // 2)
"""Placeholders for an image's quantized standard deviations, to estimate the manifest's length before encoding."""
_MAX_MASK_SHRINK_DIVISOR = 4
"""When a payload is too long, one attempt removes at most a quarter of its analog symbols."""

_TRANSPARENT_ALPHA_THRESHOLD = 0.02
_OPAQUE_ALPHA_THRESHOLD = 1 - 2 * _TRANSPARENT_ALPHA_THRESHOLD
_GOLDEN_RATIO_FRACTION = 0.618


class _PayloadSize(NamedTuple):
    """The real symbols that the two parts of a payload take."""

    manifest: int
    features: int


class _DecoderInput(NamedTuple):
    """A parsed payload: the image's size and camera, the mask level of each block, and the equalized features."""

    framing: ImageGeometry
    mask_levels: Tensor
    features: EqualizedFeatures


def count_features(pixels: FloatArray) -> int:
    """Return the number of real features that the encoder computes for an image of shape (height, width, 4)."""
    return FEATURES_PER_PATCH * ceil(pixels.shape[0] / PATCH_SIZE) * ceil(pixels.shape[1] / PATCH_SIZE)


def _get_framing(image: Image) -> ImageGeometry:
    return ImageGeometry(image.size, image.camera)


def _pad_to_blocks(pixels: FloatArray) -> FloatArray:
    """Repeat the last row and column until both sides are multiples of the block size."""
    return np.pad(pixels, ((0, -pixels.shape[0] % BLOCK_SIZE), (0, -pixels.shape[1] % BLOCK_SIZE), (0, 0)), "edge")


def _find_transparent_blocks(pixels: FloatArray) -> BoolArray:
    """Return which blocks are fully transparent, shape (block_rows, block_columns)."""
    alpha = _pad_to_blocks(pixels)[..., 3]
    alpha_blocks = alpha.reshape(len(alpha) // BLOCK_SIZE, BLOCK_SIZE, -1, BLOCK_SIZE)
    return np.asarray(~alpha_blocks.any((1, 3)))


def _make_interleaver(symbol_count: int) -> IntArray:
    """Return a permutation that mixes high-power and low-power regions, so that all bursts have similar power."""
    strides = range(round(_GOLDEN_RATIO_FRACTION * symbol_count), 2 * symbol_count + 2)
    stride = next(stride for stride in strides if gcd(stride, symbol_count) == 1)
    return np.arange(symbol_count) * stride % max(symbol_count, 1)


def _make_full_mask(framing: ImageGeometry) -> FeatureMask:
    """Return the mask that sends every feature of every block."""
    row_count, column_count = get_block_grid_shape(framing.size)
    span = MASK_SPANS[-1]
    levels = np.full((ceil(row_count / span), ceil(column_count / span)), MAX_MASK_LEVEL)
    return FeatureMask(span, levels, row_count * column_count * BLOCK_SYMBOLS_BY_LEVEL[-1], 0)


def _estimate_manifest_size(
    framing: ImageGeometry, mask: FeatureMask, log_stds: tuple[int, ...], scheme: Protection
) -> int:
    """Return the real symbols of the FEC-coded manifest for this mask, if the image had these `log_stds`."""
    return scheme.cost(len(Manifest(framing, mask.span, mask.levels, log_stds, 0).to_bytes()))


def _snap_alpha(pixels: FloatArray) -> FloatArray:
    """Round nearly transparent and nearly opaque alpha to 0 and 1, without changing how the image looks on white."""
    alpha = pixels[..., 3:]
    rgb_on_white = pixels[..., :3] + 1 - alpha
    alpha = np.where(alpha > _OPAQUE_ALPHA_THRESHOLD, 1, alpha)
    alpha = np.where(alpha < _TRANSPARENT_ALPHA_THRESHOLD, 0, alpha)
    return np.dstack([(rgb_on_white - 1 + alpha).clip(0, alpha), alpha])


class ImageCodec(LinkAwareCodec, CodecDispatcher):
    """Sends an image, with any alpha and camera, as an FEC-coded manifest followed by analog features.

    The manifest holds the image's size and camera, the mask that selects the features, and their power scaling.

    Args:
        model: Shipped weights by name, or a path. On a link, `ascm` sends opaque images with the weights
            `ascm-photos`, or at a low SNR with `ascm-weak`.
        device: `auto`, `cpu` or `cuda`.
        share: The largest fraction of the features that the automatic rate sends.
        mask: If false, ASCM sends every feature, as the other designs always do.
        margin_db: How far the SNR may fall below the expected one before the manifest is lost.
    """

    name = "image"
    rates: Sequence[int] = IMAGE_RATES
    snr_range_db = (-inf, IMAGE_SNR_RANGE_DB[1])  # The manifest's FEC needs the true SNR, even below the gates' range.
    modality: Modality = Pictures()
    capabilities = Capabilities(mutates_input=False)

    def __init__(
        self,
        model: str = "ascm",
        device: str = "auto",
        share: float = DEFAULT_FEATURE_FRACTION,
        mask: bool = True,
        margin_db: float = 3,
    ) -> None:
        if not 0 < share <= 1:
            raise InputError(f"share={share} must be above 0 and at most 1")
        check_margin(margin_db)
        self._device_option = device
        self._device, self.device_description = choose_device(device)
        weights = IMAGE_WEIGHTS.load(model)
        self._network = weights.model.to(self._device)
        self._recipe = weights.metadata.recipe
        self.sha256 = weights.sha256
        self.model_id = weights.model_id
        self._margin_db = margin_db
        self._feature_fraction = share
        self.uses_mask = mask and self._network.mask_head is not None
        self._dispatches_photos = model == "ascm"
        is_photo_model = not self._recipe.cut_out_share
        if is_photo_model:
            is_low_snr_model = self._recipe.highest_snr_db < _LOW_SNR_THRESHOLD_DB
            self.name = _LOW_SNR_PHOTO_CODEC_NAME if is_low_snr_model else _PHOTO_CODEC_NAME

    @cached_property
    def _photo_codecs(self) -> dict[str, "ImageCodec"]:
        if not self._dispatches_photos:
            return {}
        return {
            name: ImageCodec(model, self._device_option, self._feature_fraction, self.uses_mask, self._margin_db)
            for name, model in _PHOTO_MODELS.items()
        }

    def describe(self) -> dict[str, str]:
        """Return a label that names the recipe, and the hashes of all weights that it may use."""
        label = f"recipe {self._recipe.name}"
        if not self.uses_mask:
            label += ", unmasked"
        description = {"label": label, "model_sha256": self.sha256}
        for name, codec in self._photo_codecs.items():
            description[f"{name.replace(' ', '_')}_model_sha256"] = codec.sha256
        return description

    def select_encoder(self, item: Item, snr_db: float, frame_index: int = 0) -> EncoderSelection:
        """Choose the photo weights for this SNR if the model is `ascm` and the image is opaque, or else this codec."""
        if not self._dispatches_photos or Image.from_array(item).pixels[..., 3].min() < 1:
            return EncoderSelection(self, item)
        name = _LOW_SNR_PHOTO_CODEC_NAME if snr_db < _LOW_SNR_THRESHOLD_DB else _PHOTO_CODEC_NAME
        return EncoderSelection(self._photo_codecs[name], item)

    def select_decoder(self, codec_id: int | None) -> Codec:
        """Choose the photo weights that the header names, or else this codec."""
        return next((codec for codec in self._photo_codecs.values() if get_codec_id(codec) == codec_id), self)

    def _compute_min_payload_size(self, image: Image, scheme: Protection, log_stds: tuple[int, ...]) -> _PayloadSize:
        """Return the size of the shortest payload that any mask gives, if the image had these `log_stds`."""
        framing = _get_framing(image)
        if self.uses_mask:
            transparent_blocks = _find_transparent_blocks(image.pixels)
            zero_errors = np.zeros((*transparent_blocks.shape, len(BLOCK_SYMBOLS_BY_LEVEL)))
            masks = [allocate_mask(zero_errors, transparent_blocks, span, 0) for span in MASK_SPANS]
        else:
            masks = [_make_full_mask(framing)]
        sizes = [
            _PayloadSize(_estimate_manifest_size(framing, mask, log_stds, scheme), mask.symbol_count) for mask in masks
        ]
        return min(sizes, key=sum)

    def _select_manifest_scheme(self, image: Image, context: EncodeContext) -> Protection:
        """Select the manifest's FEC for as much of the fade margin as leaves enough symbols for the features."""
        base_scheme = select_fec_scheme(context.snr_db, self._margin_db, 0)
        for fraction in _FADE_MARGIN_FRACTIONS:
            scheme = select_fec_scheme(context.snr_db, self._margin_db, fraction * context.fade_margin_db)
            if scheme == base_scheme:
                break
            size = self._compute_min_payload_size(image, scheme, _WORST_CASE_LOG_STDS)
            if sum(size) <= context.rate and size.manifest <= _MAX_MANIFEST_FRACTION * context.rate:
                return scheme
        return base_scheme

    def rate_for(self, item: Item, snr_db: float) -> int:
        """Return the largest rate that sends at most the fraction `share` of the features, but at least one that fits.

        The manifest's length is unknown before encoding, so the first limit uses a lower bound on it, and the second
        an upper bound.
        """
        image = Image.from_array(item)
        scheme = select_fec_scheme(snr_db, self._margin_db, 0)
        target_size: float = self._compute_min_payload_size(image, scheme, ()).manifest
        if self.uses_mask:
            target_size += self._feature_fraction * count_features(image.pixels)
        min_size = sum(self._compute_min_payload_size(image, scheme, _WORST_CASE_LOG_STDS))
        min_rate = next((rate for rate in IMAGE_RATES if rate >= min_size), IMAGE_RATES[-1])
        target_rate = max((rate for rate in IMAGE_RATES if rate <= target_size), default=min_rate)
        return max(min_rate, target_rate)

    def _to_batch(self, values: NumericArray | float) -> Tensor:
        """Convert to a float32 tensor on the device, with a leading batch axis of size 1."""
        return torch.tensor(np.asarray(values, np.float32), device=self._device)[None]

    def _encode_features(
        self, framing: ImageGeometry, features: Tensor, mask: FeatureMask, snr_db: Tensor
    ) -> tuple[FloatArray, Manifest]:
        """Run the channel encoder under a mask. Return the interleaved symbols, and the manifest that scales them."""
        mask_levels = self._to_batch(Manifest(framing, mask.span, mask.levels, (), 0).get_block_levels()).long()
        allocation = PowerAllocation(self._network, mask_levels)
        grouped = allocation.apply_color_dct(self._network.encode_channel(features, mask_levels, snr_db))

        # The receiver knows only the quantized scales, so the transmitter applies those too.
        log_stds = (STD_STEPS_PER_OCTAVE * allocation.compute_group_stds(grouped).log2()).round()
        scales = allocation.compute_scales(grouped, 2 ** (log_stds / STD_STEPS_PER_OCTAVE), snr_db)
        log_trim = (RMS_STEPS_PER_OCTAVE * scales.symbol_rms.log2()).ceil()
        scales = scales._replace(symbol_rms=2 ** (log_trim / RMS_STEPS_PER_OCTAVE))
        symbols = allocation.to_symbols(grouped, scales)[allocation.symbol_mask].cpu().numpy()

        used_log_stds = tuple(log_stds[allocation.is_group_used].long().tolist())
        manifest = Manifest(framing, mask.span, mask.levels, used_log_stds, int(log_trim), int(snr_db))
        return symbols[_make_interleaver(len(symbols))], manifest

    @torch.inference_mode()
    def encode_payload(self, item: Item, context: EncodeContext) -> Encoded:
        """Encode an image with the best mask that fits in `context.rate` symbols beside its manifest."""
        image = Image.from_array(item)
        framing = _get_framing(image)
        scheme = self._select_manifest_scheme(image, context)
        gate_snr_db = self._to_batch(round(np.clip(context.snr_db, IMAGE_SNR_RANGE_DB[0], self._recipe.highest_snr_db)))
        transparent_blocks = _find_transparent_blocks(image.pixels)
        pixel_batch = self._to_batch(_pad_to_blocks(image.pixels)).permute(0, 3, 1, 2)
        semantics = self._network.extract_features(pixel_batch, gate_snr_db)

        def estimate_manifest_size(mask: FeatureMask) -> int:
            return _estimate_manifest_size(framing, mask, _TYPICAL_LOG_STDS, scheme)

        predicted_errors = None
        mask = _make_full_mask(framing)
        if self.uses_mask and semantics.log_errors is not None:
            predicted_errors = semantics.log_errors[0].exp().cpu().numpy()
            min_span = min(self._recipe.spans)
            mask = select_mask(predicted_errors, transparent_blocks, context.rate, estimate_manifest_size, min_span)

        # The manifest's true length is known only after encoding, so shrink the mask until the payload fits.
        while True:
            analog_symbols, manifest = self._encode_features(framing, semantics.features, mask, gate_snr_db)
            manifest_bytes = manifest.to_bytes()
            payload_size = scheme.cost(len(manifest_bytes)) + len(analog_symbols)
            if payload_size <= context.rate:
                break
            if predicted_errors is None or mask.levels.max() <= 1:
                width, height = framing.size
                raise DoesNotFit(
                    f"rate={context.rate} is too small for this {width} x {height} image, which needs {payload_size} "
                    f"real symbols at snr_db={context.snr_db:.0f}; raise --rate or --snr"
                )
            max_reduction = max(len(analog_symbols) // _MAX_MASK_SHRINK_DIVISOR, 1)
            max_symbols = len(analog_symbols) - min(payload_size - context.rate, max_reduction)
            mask = allocate_mask(predicted_errors, transparent_blocks, mask.span, max_symbols)

        padding = np.zeros(context.rate - payload_size)
        symbols = np.concatenate([scheme.protect(manifest_bytes), analog_symbols, padding], dtype=np.float32)
        length_field = len(manifest_bytes).to_bytes(1 if len(manifest_bytes) < 256 else 3, "big")
        return Encoded(symbols, scheme.to_byte() + length_field)

    def _scatter_symbols(
        self, received: Received, start: int, sent_mask: Tensor, is_interleaved: bool
    ) -> tuple[Tensor, Tensor]:
        """Return the estimates and reliabilities from `start` on, at the true positions of `sent_mask`, else 0."""
        symbol_count = int(sent_mask.sum())
        span = slice(start, start + symbol_count)
        if span.stop > len(received.symbols) or not received.reliability[span].all():
            raise ValueError("a burst was lost")
        order = np.argsort(_make_interleaver(symbol_count)) if is_interleaved else slice(None)
        max_snr_db = self._recipe.highest_snr_db + _MAX_SNR_ABOVE_TRAINING_DB
        max_reliability = 1 / (1 + 10 ** (-max_snr_db / 10))
        attenuation = np.minimum(max_reliability / received.reliability[span], 1)

        def scatter(values: FloatArray) -> Tensor:
            ordered_values = self._to_batch((values[span] * attenuation)[order])
            return torch.zeros_like(sent_mask, dtype=torch.float32).masked_scatter(sent_mask, ordered_values)

        return scatter(received.symbols), scatter(received.reliability)

    def _parse_version_1_payload(self, received: Received, side_info: bytes) -> _DecoderInput:
        """Parse the payload that release 0.2.0's recordings hold. Raise ValueError if the image is lost."""
        manifest, analog_start = read_v1_manifest(received.weighted, side_info)
        block_levels = manifest.levels.reshape(get_block_grid_shape(manifest.geometry.size)).clip(0, MAX_MASK_LEVEL)
        mask_levels = self._to_batch(block_levels).long()
        sent_mask = self._network.get_feature_mask(mask_levels)
        estimates, reliability = self._scatter_symbols(received, analog_start, sent_mask, is_interleaved=False)
        scales = self._to_batch(manifest.scales).view_as(mask_levels)
        features = decode_v1_symbols(self._network, estimates, reliability, mask_levels, scales)
        return _DecoderInput(manifest.geometry, mask_levels, features)

    def _parse_payload(self, received: Received, side_info: bytes) -> _DecoderInput:
        """Decode the manifest, and undo the power scaling of the features. Raise ValueError if the image is lost."""
        if len(side_info) == V1_SIDE_INFO.size:
            return self._parse_version_1_payload(received, side_info)
        scheme = Protection.from_byte(side_info[0])
        manifest_length = int.from_bytes(side_info[1:4], "big")
        if manifest_length > len(received.symbols) or scheme.cost(manifest_length) > len(received.symbols):
            raise ValueError("the manifest is longer than the payload")
        analog_start = scheme.cost(manifest_length)
        manifest_bytes = scheme.recover(received.weighted[:analog_start], received.snr[:analog_start], manifest_length)
        manifest = Manifest.from_bytes(manifest_bytes or b"")

        mask_levels = self._to_batch(manifest.get_block_levels()).long()
        allocation = PowerAllocation(self._network, mask_levels)
        if len(manifest.quantized_stds) != allocation.is_group_used.sum():
            raise ValueError("the manifest's number of standard deviations does not match its mask")
        used_log_stds = self._to_batch(np.array(manifest.quantized_stds))
        log_stds = torch.zeros(1, POWER_GROUP_COUNT, device=self._device).masked_scatter(
            allocation.is_group_used, used_log_stds
        )
        trim = self._to_batch(2 ** (manifest.quantized_rms / RMS_STEPS_PER_OCTAVE))
        scales = PowerScales(2 ** (log_stds / STD_STEPS_PER_OCTAVE), self._to_batch(manifest.snr_db), trim)
        estimates, reliability = self._scatter_symbols(
            received, analog_start, allocation.symbol_mask, is_interleaved=True
        )
        return _DecoderInput(manifest.geometry, mask_levels, allocation.equalize(estimates, reliability, scales))

    @torch.inference_mode()
    def decode_payload(self, received: Received, context: DecodeContext) -> Decoded:
        """Decode an image. It fails if its header, its manifest or one of its bursts is lost."""
        try:
            framing, mask_levels, features = self._parse_payload(received, received.side_info or b"\0")
        except ValueError:
            return Decoded(None)
        pixel_batch = self._network.generate_images(*self._network.decode_channel(features, mask_levels))
        pixel_batch *= mask_levels.repeat_interleave(BLOCK_SIZE, 1).repeat_interleave(BLOCK_SIZE, 2) > 0
        width, height = framing.size
        pixels = pixel_batch[0, :, :height, :width].permute(1, 2, 0).cpu().numpy()
        return Decoded(Image(_snap_alpha(pixels), framing.camera).to_array())
