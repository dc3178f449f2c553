"""The dense codec: scans with all their points, and with colors or intensity."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gensec_models.base.arrays import Item
from gensec_models.base.errors import InputError
from gensec_models.base.limits import MAX_DENSE_POINTS, OBJECT_POINT_COUNT
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.clouds.point_cloud_data import PointCloudData
from gensec_models.clouds.scan import as_scan, is_scan
from gensec_models.clouds.sources import build_source
from gensec_models.codecs.dispatch import CodecDispatcher, EncoderSelection
from gensec_models.codecs.hybrid import Budget, HybridCodec, ReceivedSlice, Slice
from gensec_models.codecs.identity import POINT_CODEC_ID
from gensec_models.codecs.interface import Capabilities, Codec
from gensec_models.codecs.link_aware import DecodeContext, EncodeContext
from gensec_models.compression.scan_header import ScanHeader
from gensec_models.dense.inference import DenseNetworks
from gensec_models.dense.model import DENSE_WEIGHTS
from gensec_models.dense.scan_codec import ScanCodec
from gensec_models.dense.scan_decoder import decode_scan
from gensec_models.dense.scan_encoder import ScanEncoder
from gensec_models.nn.device import choose_device
from gensec_models.nn.samplers import Sampling
from gensec_models.pointcodec.codec import PointCodec

MIN_DENSE_SNR_DB = -5
_MAX_DENSE_SNR_DB = 25
_SNR_ESTIMATE_TOLERANCE_DB = 0.5
"""A link at the minimum SNR must not fall back to the point codec because its estimate is slightly low."""
_SNR_STEPS_PER_DB = 2
"""The scan header states the encoder's SNR in steps of half a dB."""


class DenseCodec(ScanCodec, HybridCodec, CodecDispatcher):
    """Sends a scan's occupied blocks as an FEC-coded octree, and the surface and colors in them as analog symbols.

    Below an SNR of -5 dB, a link sends the scan with the point codec, as 1,024 points.

    Args:
        model: Shipped weights by name, or the path of a weights file.
        device: `auto`, `cpu` or `cuda`.
        attributes: Whether colors or intensity are sent.
        attribute_share: The largest fraction of the budget that they may take, or None for the default of each kind.
        points: The number of points to decode, or None for about one in each occupied voxel.
        sampler: The diffusion sampler's name.
        steps: The number of diffusion steps, or 0 for the default.
        seed: Seeds the diffusion noise.
    """

    name = "dense"
    snr_range_db = (MIN_DENSE_SNR_DB - _SNR_ESTIMATE_TOLERANCE_DB, _MAX_DENSE_SNR_DB)
    capabilities = Capabilities(variable_length=True, mutates_input=False)

    def __init__(
        self,
        model: str = "dense",
        device: str = "auto",
        attributes: bool = True,
        attribute_share: float | None = None,
        points: int | None = None,
        sampler: Any = "auto",
        steps: int = 0,
        seed: int = 0,
    ) -> None:
        super().__init__(attributes, attribute_share)
        if points is not None and not 1 <= points <= MAX_DENSE_POINTS:
            raise InputError(f"points={points} must be from 1 to {MAX_DENSE_POINTS:,}")
        self._point_count = points
        self._sampling = Sampling(sampler, steps, seed=seed)
        self._device_option = device
        torch_device, self.device_description = choose_device(device)
        weights = DENSE_WEIGHTS.load(model)
        self._networks = DenseNetworks(weights.model, torch_device)
        self._recipe_name = weights.metadata.recipe.name
        self.sha256 = weights.sha256
        self.model_id = weights.model_id

    @cached_property
    def _fallback_codec(self) -> PointCodec:
        return PointCodec(device=self._device_option, seed=self._sampling.seed)

    def warm_up(self) -> None:
        """Limit PyTorch to one thread, and load the Numba kernels by coding small scans."""
        torch.set_num_threads(1)
        # The user's point count may be in the millions, which would make this slow.
        codec = copy(self)
        codec._point_count = None
        codec._code_warm_up_scans()

    def describe(self) -> dict[str, str]:
        """Return a label that names the recipe, and the hash of the weights."""
        return {"label": f"recipe {self._recipe_name} (dense codec)", "model_sha256": self.sha256}

    def select_encoder(self, item: Item, snr_db: float, frame_index: int = 0) -> EncoderSelection:
        """Choose this codec; or, below its minimum SNR, the point codec with 1,024 of the scan's points."""
        if snr_db >= self.snr_range_db[0]:
            return EncoderSelection(self, item)
        cloud = PointCloud.from_array(item)
        source = build_source(Path("the scan"), PointCloudData(cloud.points), keep_outliers=True)
        preprocessed = self._fallback_codec.modality.preprocess_item(source)
        warning = (
            f"snr_db={snr_db:.0f} is below the dense codec's minimum of {MIN_DENSE_SNR_DB}; "
            f"sent {OBJECT_POINT_COUNT:,} points in place of {len(cloud):,}"
        )
        if cloud.attribute_name is not None:
            warning += ", without color or intensity"
        return EncoderSelection(self._fallback_codec, preprocessed.item, preprocessed.header_metadata, warning)

    def select_decoder(self, codec_id: int | None) -> Codec:
        """Choose the point codec if the header names it, and else this codec."""
        return self._fallback_codec if codec_id == POINT_CODEC_ID else self

    def _encode_scan(self, item: Item, snr_db: float, budget: Budget, low_latency: bool) -> tuple[list[Slice], bytes]:
        """Encode a scan, or plain points, into slices and the scan header."""
        scan = item if is_scan(item) else as_scan(item)
        quantized_snr_db = round(_SNR_STEPS_PER_DB * np.clip(snr_db, *self.snr_range_db)) / _SNR_STEPS_PER_DB
        attribute_fraction = self.get_attribute_fraction(scan)
        return ScanEncoder(self._networks, scan, quantized_snr_db, budget, attribute_fraction, low_latency).encode()

    def _decode_scan(
        self, slices: Sequence[ReceivedSlice | None], side_info: bytes, budget: Budget, low_latency: bool
    ) -> Item | None:
        """Decode the slices that arrived into a scan. Return None if the header or an octree is malformed."""
        try:
            header = ScanHeader.from_bytes(side_info)
            return decode_scan(self._networks, slices, header, budget, self._sampling, self._point_count, low_latency)
        except ValueError:
            return None

    def encode_slices(self, item: Item, snr_db: float, budget: Budget) -> tuple[Sequence[Slice], bytes]:
        """Encode a scan at full quality. The side information is the scan header."""
        return self._encode_scan(item, snr_db, budget, low_latency=False)

    def decode_slices(self, slices: Sequence[ReceivedSlice | None], side_info: bytes, budget: Budget) -> Item | None:
        """Decode a scan at full quality. An erased slice leaves a gap in it."""
        return self._decode_scan(slices, side_info, budget, low_latency=False)

    def _encode_slices_in_context(
        self, item: Item, budget: Budget, context: EncodeContext
    ) -> tuple[Sequence[Slice], bytes]:
        return self._encode_scan(item, context.snr_db, budget, context.low_latency)

    def _decode_slices_in_context(
        self, slices: Sequence[ReceivedSlice | None], side_info: bytes, budget: Budget, context: DecodeContext
    ) -> Item | None:
        return self._decode_scan(slices, side_info, budget, context.low_latency)
