"""The `digital` baseline for point clouds, which picks a source coder for small objects or for scans by the file."""

from functools import cached_property
from itertools import product

from gensec_models.base.arrays import Item
from gensec_models.base.modality import Modality
from gensec_models.baselines.fixed_modulation import BITS_PER_SYMBOL
from gensec_models.baselines.objects.codecs import AdaptiveObjectCodec, FixedModulationCodec
from gensec_models.baselines.objects.source_coders import SOURCE_CODER_LABELS
from gensec_models.baselines.options import validate_choice
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.clouds.scan import as_scan, is_scan
from gensec_models.clouds.scan_modality import ScansOrObjects
from gensec_models.codecs.byte_codec import ByteCodec
from gensec_models.codecs.dispatch import CodecDispatcher, EncoderSelection
from gensec_models.codecs.identity import compute_codec_id, get_codec_id
from gensec_models.codecs.interface import Capabilities, Codec


class DigitalDispatcher(CodecDispatcher):
    """Sends meshes and large clouds as scans, and other clouds as small objects, behind adaptive LDPC.

    As a receiver it follows each header, to any of the source coders and to their fixed modulations.

    Args:
        source: `octree-entropy`, `draco`, or `octree`, which has no entropy model and takes only small objects.
        margin_db: See `ByteCodec`.
        fixed_snr_db: See `ByteCodec`.
        attributes: Whether a scan's colors or intensity are sent.
        whole: If false, every cloud is sent as a small object.
    """

    name = "digital"
    rates = ByteCodec.rates
    modality: Modality = ScansOrObjects()

    def __init__(
        self,
        source: str = "octree-entropy",
        margin_db: float | None = None,
        fixed_snr_db: float | None = None,
        attributes: bool = True,
        whole: bool = True,
    ) -> None:
        self._source_coder = validate_choice("source", source, SOURCE_CODER_LABELS)
        self._margin_db = margin_db
        self._fixed_snr_db = fixed_snr_db
        self._sends_attributes = attributes
        self._object_codec = AdaptiveObjectCodec(source, margin_db, fixed_snr_db)
        sends_scans = bool(whole) and source != "octree"
        self.modality = ScansOrObjects(attributes, scan_policy="large-untiled" if sends_scans else "none")
        self.capabilities = Capabilities(
            variable_length=True,
            mutates_input=False,
            supports_airtime_matching=True,
            accepts_shared_scans=sends_scans,
            accepts_shared_objects=True,
        )

    @cached_property
    def _octree_scan_codec(self) -> Codec:
        from gensec_models.baselines.scans.octree import OctreeScanCodec  # It imports torch, which is slow.

        return OctreeScanCodec("dense", self._sends_attributes, self._margin_db, self._fixed_snr_db)

    @cached_property
    def _draco_scan_codec(self) -> Codec:
        from gensec_models.baselines.scans.draco import DracoScanCodec  # DracoPy is optional.

        return DracoScanCodec(self._sends_attributes, self._margin_db, self._fixed_snr_db)

    @cached_property
    def _object_codecs_by_id(self) -> dict[int, Codec]:
        codecs: list[Codec] = []
        for source, modulation in product(SOURCE_CODER_LABELS, BITS_PER_SYMBOL):
            codecs.append(FixedModulationCodec(source, modulation))
        for source in SOURCE_CODER_LABELS:
            codecs.append(AdaptiveObjectCodec(source, self._margin_db, self._fixed_snr_db))
        return {get_codec_id(codec): codec for codec in codecs}

    def describe(self) -> dict[str, str]:
        """Return a label that names the source coder and the channel code."""
        return {"label": self._object_codec.label_for(SOURCE_CODER_LABELS[self._source_coder])}

    def select_encoder(self, item: Item, snr_db: float, frame_index: int = 0) -> EncoderSelection:
        """Choose the source coder's codec for scans or for small objects."""
        if not is_scan(item):
            return EncoderSelection(self._object_codec, item)
        scan = item if self._sends_attributes else as_scan(PointCloud.from_array(item).points)
        codec = self._draco_scan_codec if self._source_coder == "draco" else self._octree_scan_codec
        return EncoderSelection(codec, scan)

    def select_decoder(self, codec_id: int | None) -> Codec:
        """Choose the codec that the header names. Without a header, only a fixed modulation can be decoded: QPSK."""
        if codec_id == compute_codec_id("digital-scans"):
            return self._octree_scan_codec
        if codec_id == compute_codec_id("draco-scans"):
            return self._draco_scan_codec
        headerless_id = compute_codec_id(f"{self._source_coder}+ldpc+qpsk")
        return self._object_codecs_by_id.get(codec_id or headerless_id, self._object_codec)
