"""The point codec: GenSeC-PC's four stages for one small object at a time, on NumPy arrays."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from gensec_models.base.arrays import FloatArray, IntArray, Item, NumericArray
from gensec_models.base.errors import InputError
from gensec_models.base.limits import (
    DEFAULT_TARGET_CHAMFER_DISTANCE,
    MAX_KEYPOINTS,
    MAX_REFINEMENT_STEPS,
    OBJECT_POINT_COUNT,
    POINT_CODEC_MAX_SNR_DB,
    POINT_CODEC_MIN_SNR_DB,
    POINT_CODEC_RATES,
)
from gensec_models.base.modality import Modality
from gensec_models.codecs.identity import POINT_CODEC_ID
from gensec_models.codecs.interface import Capabilities, Encoded, Received
from gensec_models.codecs.legacy.release_0_2 import HasLegacyVariant
from gensec_models.codecs.link_aware import DecodeContext, Decoded, EncodeContext, LinkAwareCodec
from gensec_models.codecs.stages import encode_and_validate
from gensec_models.keypoints.detector import DEFAULT_VIEW_COUNT, Detector
from gensec_models.nn.device import choose_device
from gensec_models.nn.samplers import Sampling
from gensec_models.pointcodec.modality import PointCodecModality
from gensec_models.pointcodec.rotation import QuantizedRotation
from gensec_models.pointcodec.stage_features import EncoderFeature
from gensec_models.pointcodec.surface.model import load_surface_weights
from gensec_models.pointcodec.surface.refiner import SymbolRefiner
from gensec_models.pointcodec.weights import load_weights

_IDENTITY_ROTATION = QuantizedRotation()
_REFINE_STEPS_PER_ROTATION = 2
"""The encoder tries one more candidate rotation for each so many refinement steps that the user allows."""
_RELEASE_0_2_WEIGHTS = {"pooled": "pooled-short"}
"""The present names of weights that had another name in release 0.2.0."""


class PointCodec(LinkAwareCodec, HasLegacyVariant):
    """GenSeC-PC's four stages: `extract` and `encode` at the transmitter, `decode` and `generate` at the receiver.

    Args:
        model: Shipped weights by name, or the path of a weights file.
        device: `auto`, `cpu` or `cuda`.
        sampler: The diffusion sampler's name.
        steps: The number of diffusion steps, or 0 for the sampler's default.
        points: The number of points to decode.
        seed: Seeds the diffusion noise.
        target_cd: The automatic rate is the smallest that the model's validation table expects to reach this Chamfer
            distance.
        keypoints: The path of a keypoint store, or None to use no keypoints.
        views: The number of renderings in which keypoints are detected.
        photos: A directory of posed photos in which to detect keypoints, in place of renderings.
        noise: The standard deviation of noise added to the input, as a fraction of the object's radius.
        half: Whether the encoder gets only one half of the object. Scores stay against the whole, clean object.
        surface: The surface model, which rotates the object, fits the symbols to it, and decodes more than 1,024
            points. It is a path, `off`, or `auto` for the one shipped with `default`.
        refine: The number of gradient steps that refine the symbols of each object. It needs a surface model.
    """

    name = "gensec"
    rates = POINT_CODEC_RATES
    snr_range_db = (POINT_CODEC_MIN_SNR_DB, POINT_CODEC_MAX_SNR_DB)
    modality: Modality = PointCodecModality()
    # Its only side information is a rotation, whose bytes cannot be mistaken for a tile position.
    capabilities = Capabilities(codec_id=POINT_CODEC_ID, sends_side_info=False, uses_surface_points=True)

    def __init__(
        self,
        model: str = "default",
        device: str = "auto",
        sampler: Any = "auto",
        steps: int = 0,
        points: int = OBJECT_POINT_COUNT,
        seed: int = 0,
        target_cd: float = DEFAULT_TARGET_CHAMFER_DISTANCE,
        keypoints: str | None = None,
        views: int = DEFAULT_VIEW_COUNT,
        photos: str | None = None,
        noise: float = 0,
        half: bool = False,
        surface: str = "auto",
        refine: int = 0,
    ) -> None:
        if not 0 < target_cd < 1:
            raise InputError(f"target_cd={target_cd} must be between 0 and 1, such as 4e-3")
        self._target_cd = target_cd
        self.sampling = Sampling(sampler, steps, points, seed)
        self.device, self.device_description = choose_device(device)
        self._load_models(model, surface or "off", refine)  # YAML parses the "off" of `surface=off` as False.
        detector = Detector(keypoints, views, photos, device) if keypoints else None
        self.modality = PointCodecModality(noise_std=noise, crop_half=half, keypoint_detector=detector)

    def _load_models(self, model: str, surface: str, refine_steps: int) -> None:
        """Load the base model and any surface model onto the device."""
        weights = load_weights(model)
        self._model_name = model
        self.network = weights.model.to(self.device).requires_grad_(False)
        self.metadata = weights.metadata
        self.sha256 = weights.sha256
        self.model_id = weights.model_id
        sizes = self.network.sizes
        self._has_tokens = sizes.latent == "tokens"
        if sizes.latent == "tokens":
            self._semantic_size = 3 * OBJECT_POINT_COUNT + sizes.tokens * sizes.width
        else:
            self._semantic_size = sizes.feature_width

        surface_weights = load_surface_weights(self.sha256, surface)
        if not 0 <= refine_steps <= MAX_REFINEMENT_STEPS:
            raise InputError(f"refine={refine_steps} must be from 0 to {MAX_REFINEMENT_STEPS}")
        if refine_steps > 0 and surface_weights is None:
            raise InputError(f"refine={refine_steps} needs a surface model; give one with --surface, or omit --refine")
        self._refine_steps = refine_steps
        self._surface_sha256 = surface_weights.sha256 if surface_weights else None
        self.surface = surface_weights.model.to(self.device).requires_grad_(False) if surface_weights else None

    def warm_up(self) -> None:
        """Limit PyTorch to one thread, and load the Numba and CUDA kernels by coding one random object."""
        # More threads would starve the modem's, and floating-point sums would depend on their number.
        torch.set_num_threads(1)
        uses_cuda = self.device.type == "cuda"
        if self.surface is None and not uses_cuda:
            return
        feature = self.extract(np.random.default_rng(0).normal(size=(OBJECT_POINT_COUNT, 3)))
        symbols = self._encode_fitted(feature, snr_db=0, rate=POINT_CODEC_RATES[-1])
        if self.sampling.points > OBJECT_POINT_COUNT or uses_cuda:
            self.generate(self.decode(symbols[0].cpu().numpy(), reliability=np.full(POINT_CODEC_RATES[-1], 0.5)))

    def describe(self) -> dict[str, str]:
        """Return a label that names the recipe and its design, and the hashes of the weights."""
        recipe = self.metadata.recipe
        design = "our token design" if self._has_tokens else "the paper's design"
        label = f"recipe {recipe.name} ({design})"
        if self._refine_steps > 0:
            label += f", refined for {self._refine_steps} steps"
        description = {"label": label, "model_sha256": self.sha256}
        if self._surface_sha256 is not None:
            description["surface_sha256"] = self._surface_sha256
        return description

    def choose_rate(self, snr_db: float) -> int:
        """Return the smallest rate that the model's validation table expects to reach `target_cd` at this SNR."""
        return self.metadata.quality.choose_rate(snr_db, self._target_cd)

    def _to_batch(self, values: NumericArray | float) -> Tensor:
        """Convert to a float32 tensor on the device, with a leading batch axis of size 1."""
        return torch.tensor(values, dtype=torch.float32, device=self.device)[None]

    def _get_semantic_tensor(self, feature: FloatArray) -> Tensor:
        """Return the semantic part of a feature vector, shape (1, token_count, values_per_token)."""
        return self._to_batch(feature.ravel()[: self._semantic_size].reshape(self.network.sizes.tokens, -1))

    def _get_points_tensor(self, feature: FloatArray) -> Tensor:
        """Return the input points that a transmitter's feature vector carries, shape (1, point_count, 3)."""
        return self._to_batch(EncoderFeature.from_vector(feature, self._semantic_size).points)

    @torch.inference_mode()
    def extract(self, points: FloatArray, keypoints: IntArray | None = None) -> FloatArray:
        """Run the semantic encoder.

        Args:
            points: 1,024 points as `Pose.normalise` returns them, optionally followed by more points of the surface,
                to which a surface model fits the symbols. Shape (point_count, 3).
            keypoints: Indices of keypoints among the first 1,024 points.

        Returns:
            The feature that `encode` takes.
        """
        points = points.reshape(-1, 3)
        unique_keypoints = np.array([] if keypoints is None else list(dict.fromkeys(keypoints)))
        batch = self.network.semantic_encoder(
            self._to_batch(points[:OBJECT_POINT_COUNT]), self._to_batch(unique_keypoints).long()
        )
        semantic: FloatArray = batch[0].cpu().numpy()
        if not self._has_tokens:
            return semantic
        return EncoderFeature(semantic, unique_keypoints[:MAX_KEYPOINTS], points).to_vector()

    def extract_feature(self, item: Item, keypoints: IntArray | None) -> Item:
        """Call `extract`."""
        return self.extract(item, keypoints)

    @torch.inference_mode()
    def _encode_unfitted(self, feature: FloatArray, snr_db: float, rate: int) -> Tensor:
        """Run the JSCC encoder. Of the result, shape (1, largest rate), the first `rate` symbols are sent."""
        if rate not in POINT_CODEC_RATES:
            raise InputError(f"rate={rate} must be one of {', '.join(map(str, POINT_CODEC_RATES))}")
        return self.network.encode(self._get_semantic_tensor(feature), self._to_batch(snr_db), self._to_batch(rate))

    @torch.inference_mode()
    def _encode_fitted(self, feature: FloatArray, snr_db: float, rate: int) -> Tensor:
        """Run the JSCC encoder, and let any surface model correct the symbols to fit all the input points."""
        symbols = self._encode_unfitted(feature, snr_db, rate)
        if self.surface is None:
            return symbols
        points = self._get_points_tensor(feature)
        fitted: Tensor = self.surface.fitter(
            self.network, symbols, points, self._to_batch(snr_db), self._to_batch(rate)
        )
        return fitted

    def _make_refiner(self, snr_db: float, rate: int) -> SymbolRefiner:
        """Return the optimizer of symbols for this SNR and rate. There must be a surface model."""
        assert self.surface is not None
        return SymbolRefiner(self.network, self.surface.decoder, self._to_batch(snr_db), self._to_batch(rate))

    def encode(self, feature: FloatArray, snr_db: float, rate: int) -> FloatArray:  # type: ignore[override]
        """Run the JSCC encoder. Does not rotate the input, since the rotation needs a frame header.

        Args:
            feature: The result of `extract`.
            snr_db: The SNR that the transmitter expects on the channel.
            rate: The number of real symbols, one of `rates`.

        Returns:
            Real symbols of mean square 1, shape (rate,).
        """
        symbols = self._encode_fitted(feature, snr_db, rate)
        if self._refine_steps > 0:
            refiner = self._make_refiner(snr_db, rate)
            symbols = refiner.refine_symbols(symbols, self._get_points_tensor(feature), self._refine_steps)
        return symbols[0, :rate].cpu().numpy()

    def _rotate_feature(self, feature: FloatArray, rotation: QuantizedRotation) -> FloatArray:
        """Return the feature of the rotated object, which takes another pass of the semantic encoder."""
        if rotation == _IDENTITY_ROTATION:
            return feature
        unpacked = EncoderFeature.from_vector(feature, self._semantic_size)
        return self.extract(unpacked.points @ rotation.matrix, unpacked.keypoints)

    @torch.inference_mode()
    def _select_rotation(self, feature: FloatArray, context: EncodeContext) -> QuantizedRotation:
        """Return the best predicted rotation; or, when refining, the candidate with the lowest simulated loss."""
        if self.surface is None or not context.has_header:
            return _IDENTITY_ROTATION
        points = EncoderFeature.from_vector(feature, self._semantic_size).points[:OBJECT_POINT_COUNT]
        candidate_count = self._refine_steps // _REFINE_STEPS_PER_ROTATION + 1
        candidates = self.surface.orienter.rank_rotations(points)[:candidate_count]
        if len(candidates) == 1:
            return candidates[0]

        def compute_loss(rotation: QuantizedRotation) -> float:
            rotated_feature = self._rotate_feature(feature, rotation)
            symbols = self._encode_fitted(rotated_feature, context.snr_db, context.rate)
            refiner = self._make_refiner(context.snr_db, context.rate)
            return refiner.compute_losses(symbols, self._get_points_tensor(rotated_feature)).mean().item()

        return min(candidates, key=compute_loss)

    def encode_payload(self, item: Item, context: EncodeContext) -> Encoded:
        """Encode a feature in the orientation that codes best, and send the rotation as side information."""
        rotation = self._select_rotation(item, context)
        encoded = encode_and_validate(self, self._rotate_feature(item, rotation), context.snr_db, context.rate)
        if rotation == _IDENTITY_ROTATION:
            return encoded
        unrotated_symbols = self._encode_unfitted(item, context.snr_db, context.rate)[0, : context.rate]
        return replace(encoded, side_info=rotation.to_bytes(), headerless=unrotated_symbols.cpu().numpy())

    @torch.inference_mode()
    def decode(self, estimates: Received | FloatArray, reliability: FloatArray | None = None) -> FloatArray:
        """Run the JSCC decoder.

        Args:
            estimates: A `Received`, or LMMSE estimates of the symbols with shape (rate,).
            reliability: With an array of estimates, SNR / (1 + SNR) of each symbol.

        Returns:
            The feature that `generate` takes.
        """
        if isinstance(estimates, Received):
            reliability = estimates.reliability
            estimates = estimates.symbols
        rate = len(estimates)
        padded = self._to_batch(np.pad(np.array([estimates, reliability]), ((0, 0), (0, POINT_CODEC_RATES[-1] - rate))))
        return self.network.decode(padded[:, 0], padded[:, 1], self._to_batch(rate))[0].cpu().numpy()

    def decode_payload(self, received: Received, context: DecodeContext) -> Decoded:
        """Call `decode`."""
        return Decoded(self.decode(received))

    @torch.inference_mode()
    def generate(self, feature: FloatArray, sampling: Sampling | None = None) -> FloatArray:
        """Run the diffusion decoder.

        Args:
            feature: The result of `decode`.
            sampling: The sampler, step count, point count and seed. By default, those given to the constructor.

        Returns:
            Normalized points, shape (point_count, 3), which `Pose.restore` moves to the source's coordinates.
        """
        sampling = sampling or self.sampling
        semantic = self._get_semantic_tensor(feature)
        generator = torch.Generator().manual_seed(sampling.seed)
        batch: Tensor
        if self.surface is not None and sampling.points > OBJECT_POINT_COUNT:
            batch = self.surface.decoder(*self.network.estimate_point_groups(semantic), sampling, generator)
        else:
            batch = self.network.diffusion_decoder(semantic, sampling, generator)
        points: FloatArray = batch[0].cpu().numpy()
        return points

    def generate_item(self, feature: Item) -> Item:
        """Call `generate`."""
        return self.generate(feature)

    def generate_with_side_info(self, feature: Item, side_info: bytes | None) -> Item:
        """Generate the points, and undo the rotation that the side information states."""
        rotation = QuantizedRotation.from_bytes(side_info or b"")
        return self.generate_item(feature) @ rotation.matrix.T

    def load_legacy_variant(self) -> Self:
        """Return a copy with the weights that this model's name had in release 0.2.0, and without a surface model."""
        legacy_codec = copy(self)
        model_name = _RELEASE_0_2_WEIGHTS.get(self._model_name, self._model_name)
        legacy_codec._load_models(model_name, surface="off", refine_steps=0)
        return legacy_codec
