"""The JSCC Encoder block."""

from gensec.blocks.codec_encoder import CodecEncoder
from gensec.link.control import StatedControl
from gensec.link.messages import Feature
from gensec_models.base.limits import DEFAULT_TARGET_CHAMFER_DISTANCE, POINT_CODEC_RATES
from gensec_models.pointcodec.codec import PointCodec


class JsccEncoder(CodecEncoder):
    """The second stage of the point codec's encoder, which maps a semantic feature to real symbols.

    Inputs:
        feature: A `Feature` from the Semantic Encoder.
        snr: The receiver's `Feedback`.
        command: Changes `rate`, or the open-loop `snr`.

    Outputs:
        symbols: A `Payload` or a `SkippedObject` for each feature, and a `Probe` whenever feedback is needed.

    `rate`, `control` and `max_rate` are as in `CodecEncoder`. The other arguments are those of `PointCodec`.
    """

    port = "feature"
    input_type = Feature

    def __init__(
        self,
        model: str = "default",
        device: str = "auto",
        rate: int | None = None,
        control: StatedControl | None = None,
        max_rate: int = POINT_CODEC_RATES[-1],
        target_cd: float = DEFAULT_TARGET_CHAMFER_DISTANCE,
        surface: str = "auto",
        refine: int = 0,
    ) -> None:
        codec = PointCodec(model, device, target_cd=target_cd, surface=surface, refine=refine)
        super().__init__(codec, rate=rate, control=control, max_rate=max_rate)
