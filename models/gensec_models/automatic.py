"""The default dispatcher: the dense codec for meshes and large clouds, and the point codec for small ones."""

from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from gensec_models.base.arrays import Item
from gensec_models.base.limits import DENSE_CODEC_RATES, MAX_OUTPUT_POINTS, OBJECT_POINT_COUNT
from gensec_models.base.modality import Modality
from gensec_models.clouds.scan import is_scan
from gensec_models.clouds.scan_modality import ScansOrObjects
from gensec_models.codecs.dispatch import CodecDispatcher, EncoderSelection
from gensec_models.codecs.identity import compute_codec_id
from gensec_models.codecs.interface import Capabilities, Codec
from gensec_models.codecs.legacy.release_0_2 import HasLegacyVariant, load_legacy_codec

if TYPE_CHECKING:
    from gensec_models.dense.codec import DenseCodec


class AutomaticDispatcher(CodecDispatcher, HasLegacyVariant):
    """Sends scans with the dense codec and small objects with the point codec, and decodes as each header says.

    Each codec is imported and loaded when it is first needed.

    Args:
        model: The point codec's weights, by name or path.
        dense_model: The dense codec's weights, by name or path.
        attributes: Whether a scan's colors or intensity are sent.
        device: `auto`, `cpu` or `cuda`.
        points: The number of points to decode, or None for each codec's default.
        sampler: The diffusion sampler's name.
        steps: The number of diffusion steps, or 0 for each codec's default.
        seed: Seeds the diffusion noise.
        surface: The point codec's surface model: `auto`, `off` or a path.
    """

    name = "auto"
    rates = DENSE_CODEC_RATES
    modality: Modality = ScansOrObjects(scan_policy="large")
    capabilities = Capabilities(mutates_input=False)

    def __init__(
        self,
        model: str = "default",
        dense_model: str = "dense",
        attributes: bool = True,
        device: str = "auto",
        points: int | None = None,
        sampler: Any = "auto",
        steps: int = 0,
        seed: int = 0,
        surface: str = "auto",
    ) -> None:
        self.modality = self.modality.replace_attributes(attributes=attributes)
        self._point_model = model
        self._dense_model = dense_model
        self._surface_model = surface
        self._point_count = points
        self._shared_options: dict[str, Any] = {"device": device, "sampler": sampler, "steps": steps, "seed": seed}

    @cached_property
    def _point_codec(self) -> Codec:
        from gensec_models.pointcodec.codec import PointCodec

        point_count = OBJECT_POINT_COUNT if self._point_count is None else min(self._point_count, MAX_OUTPUT_POINTS)
        return PointCodec(self._point_model, points=point_count, surface=self._surface_model, **self._shared_options)

    @cached_property
    def _dense_codec(self) -> "DenseCodec":
        from gensec_models.dense.codec import DenseCodec

        return DenseCodec(self._dense_model, points=self._point_count, **self._shared_options)

    @cached_property
    def _digital_codec(self) -> Codec:
        from gensec_models.baselines.scans.octree import OctreeScanCodec

        return OctreeScanCodec(self._dense_model)

    @property
    def device_description(self) -> str | None:  # type: ignore[override]
        """The point codec's device, which the dense codec uses too."""
        return self._point_codec.device_description

    def warm_up(self) -> None:
        """Load and warm up the point codec. The dense codec is left until a scan needs it."""
        self._point_codec.warm_up()

    def describe(self) -> dict[str, str]:
        """Return the point codec's description, with a label that names both codecs."""
        description = self._point_codec.describe()
        return description | {"label": f"{description['label']}, or the dense codec for scans"}

    def select_encoder(self, item: Item, snr_db: float, frame_index: int = 0) -> EncoderSelection:
        """Choose the dense codec, or its low-SNR fallback, for a scan, and the point codec for a small object."""
        if is_scan(item):
            return self._dense_codec.select_encoder(item, snr_db, frame_index)
        return EncoderSelection(self._point_codec, item)

    def select_decoder(self, codec_id: int | None) -> Codec:
        """Choose the dense codec or the digital scan baseline if the header names one, and else the point codec."""
        if codec_id == compute_codec_id("digital-scans"):
            return self._digital_codec
        if codec_id == compute_codec_id("dense"):
            return self._dense_codec
        return self._point_codec

    def load_legacy_variant(self) -> Self:
        """Return a copy whose point codec is that of release 0.2.0."""
        legacy_dispatcher = copy(self)
        legacy_dispatcher._point_codec = load_legacy_codec(self._point_codec)
        return legacy_dispatcher


class AlternatingDispatcher(AutomaticDispatcher):
    """Sends scans with the dense codec and the digital baseline alternately, at the same rate, for the demo."""

    name = "compare"
    modality = ScansOrObjects(scan_policy="all")

    def warm_up(self) -> None:
        """Load and warm up all three codecs, so that none delays a frame of the stream."""
        for codec in (self._point_codec, self._dense_codec, self._digital_codec):
            codec.warm_up()

    def describe(self) -> dict[str, str]:
        """Return a label that names both codecs."""
        return {"label": "the dense codec and the digital baseline, alternating"}

    def select_encoder(self, item: Item, snr_db: float, frame_index: int = 0) -> EncoderSelection:
        """Choose the digital baseline for odd frames, and the dense codec for even ones."""
        if frame_index % 2 == 1:
            return EncoderSelection(self._digital_codec, item)
        return super().select_encoder(item, snr_db, frame_index)
