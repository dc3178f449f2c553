"""The image model: a semantic encoder, a channel encoder and decoder, and a semantic decoder.

Images have the shape (B, 4, H, W): RGBA from 0 to 1 with premultiplied alpha. H and W are multiples of 16.

Each patch of 8 x 8 pixels has 96 features. Each block of 16 x 16 pixels has a mask level, which sets how many of the
first features of its four patches are sent. Mask levels have the shape (B, H / 16, W / 16).

Every network adds a correction to a Karhunen-Loeve transform (KLT) of the patches, so that training starts from a
linear transform code.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from gensec_models.imagecodec import networks
from gensec_models.imagecodec.networks import (
    IMAGE_CHANNEL_COUNT,
    PATCH_SIZE,
    VALUES_PER_PATCH,
    merge_patches,
    split_into_patches,
)
from gensec_models.imagecodec.recipe import ImageArchitecture
from gensec_models.nn.gates import normalize_snr
from gensec_models.nn.layers import make_mlp, zero_init

FEATURES_PER_PATCH = 96
MEAN_COLOR_FEATURE_COUNT = 3
"""The first features of a patch describe its mean color. The others are called detail features."""
FEATURE_COUNTS_BY_LEVEL = (0, 3, 6, 10, 15, 22, 32, 46, 66, FEATURES_PER_PATCH)
"""The number of features that a patch sends at each mask level."""
MAX_MASK_LEVEL = len(FEATURE_COUNTS_BY_LEVEL) - 1
PATCHES_PER_BLOCK_SIDE = 2
BLOCK_SIZE = PATCHES_PER_BLOCK_SIDE * PATCH_SIZE
"""Side length of a block in pixels."""
IMAGE_SNR_RANGE_DB = (-5.0, 25.0)
"""The widest range of SNRs that an image model is trained for and conditioned on."""
MSE_FLOOR = 2e-5
"""Added to each block's mean squared error, so that its logarithm is bounded."""

_TRANSPARENCY_SCALE = 0.5
"""Amplitude of the transparency channel relative to a color channel."""
_MIN_COMPONENT_VARIANCE = 1e-6
"""Keeps the gain of a KLT component finite if the training images never excite it."""
_CONDITION_HIDDEN_WIDTH = 32
"""Hidden width of the MLPs that embed the SNR and the measured noise."""
_LEVEL_EMBEDDING_INIT_STD = 0.1

# Fixed scales of the networks' inputs and outputs. Stored weights depend on them.
_ENCODER_INPUT_SCALE = 4
_DECODER_INPUT_SCALE = 2
_FEATURE_CORRECTION_SCALE = 0.1
_AMPLITUDE_CORRECTION_SCALE = 0.1
_PIXEL_CORRECTION_SCALE = 0.03
_LOG_NOISE_OFFSET = 5
_NOISE_CONDITION_DIVISOR = 3

_INITIAL_LOG_VARIANCE = -8
"""The VAE's log variance while its zero-initialized head is untrained."""
_LOG_VARIANCE_RANGE = (-16, 4)
"""The VAE's log variance is clamped to this range."""


class SemanticFeatures(NamedTuple):
    """The output of the semantic encoder.

    Attributes:
        features: Shape (B, H / 8, W / 8, 96).
        log_errors: The natural logarithm of each block's predicted MSE at each mask level, shape
            (B, H / 16, W / 16, levels). Only the ASCM design has it.
        log_variance: The logarithm of each feature's posterior variance. Only the VAE design has it.
    """

    features: Tensor
    log_errors: Tensor | None
    log_variance: Tensor | None


class EqualizedFeatures(NamedTuple):
    """The input of the channel decoder.

    Attributes:
        amplitudes: Wiener estimates of the channel encoder's output, shape (B, H / 8, W / 8, 96).
        noise_power: The mean noise power in each patch's amplitudes, shape (B, H / 8, W / 8, 1).
        contrast: The power of each patch's detail features relative to that of a typical training patch, in the shape
            of `noise_power`.
    """

    amplitudes: Tensor
    noise_power: Tensor
    contrast: Tensor


def expand_blocks_to_patches(block_values: Tensor) -> Tensor:
    """Repeat each block's values for its four patches: (B, H / 16, W / 16, ...) to (B, H / 8, W / 8, ...)."""
    return block_values.repeat_interleave(PATCHES_PER_BLOCK_SIDE, 1).repeat_interleave(PATCHES_PER_BLOCK_SIDE, 2)


def _average_over_blocks(patch_values: Tensor) -> Tensor:
    """Average over each block's four patches: (B, H / 8, W / 8, ...) to (B, H / 16, W / 16, ...)."""
    split_shape = (-1, PATCHES_PER_BLOCK_SIDE)
    by_block: Tensor = patch_values.unflatten(2, split_shape).unflatten(1, split_shape)
    return by_block.mean((2, 4))


def to_centered_channels(images: Tensor) -> Tensor:
    """Convert RGBA images (B, 4, H, W) to the representation that the model codes and measures errors in.

    Its channels are the three colors on white minus 0.5, and the scaled transparency. Opaque mid-gray is 0.
    """
    alpha = images[:, 3:]
    return torch.cat([images[:, :3] + 0.5 - alpha, _TRANSPARENCY_SCALE * (1 - alpha)], dim=1)


def _from_centered_channels(centered: Tensor) -> Tensor:
    """Invert `to_centered_channels`."""
    alpha = 1 - centered[:, 3:] / _TRANSPARENCY_SCALE
    return torch.cat([centered[:, :3] - 0.5 + alpha, alpha], dim=1)


def _multiply_in_float32(left: Tensor, right: Tensor) -> Tensor:
    """Multiply matrices without autocast, since the 8 significant bits of bfloat16 are too few for pixel values."""
    with torch.autocast(left.device.type, enabled=False):
        return left @ right


def _compute_principal_axes(moments: Tensor) -> Tensor:
    """Return the eigenvectors of a symmetric matrix as columns, in order of decreasing eigenvalue."""
    eigenvectors: Tensor = torch.linalg.eigh(moments).eigenvectors
    return eigenvectors.flip(1)


class ImageModel(nn.Module):
    """The networks of one image codec design.

    The sender calls `extract_features` and `encode_channel`. The receiver calls `decode_channel` and
    `generate_images`. Between them, `PowerAllocation` maps amplitudes to channel symbols and back.

    Attributes:
        sizes: The design and its layer sizes.
        level_feature_counts: `FEATURE_COUNTS_BY_LEVEL` as a tensor on the model's device.
        components: The KLT basis vectors as columns, shape (256, 96).
        deviations: The standard deviation of each KLT coefficient in the training images, shape (96,).
    """

    level_feature_counts: Tensor
    components: Tensor
    deviations: Tensor

    def __init__(self, sizes: ImageArchitecture) -> None:
        # Attribute names are keys in stored weights, and the order of construction determines seeded initialization.
        super().__init__()
        self.sizes = sizes
        width = sizes.width
        level_count = len(FEATURE_COUNTS_BY_LEVEL)
        has_transformer_encoder = sizes.design in ("ascm", "vit")
        encoder_class = networks.TransformerEncoder if has_transformer_encoder else networks.ConvolutionEncoder
        decoder_class = networks.TransformerDecoder if sizes.design == "ascm" else networks.DeconvolutionDecoder

        # Embeddings of the sender's target SNR, and of the receiver's noise power and contrast.
        self.planned_snr = make_mlp(1, _CONDITION_HIDDEN_WIDTH, width)
        self.measured_noise = make_mlp(2, _CONDITION_HIDDEN_WIDTH, width)

        self.semantic_encoder = encoder_class(width, sizes.encoder_layers)
        self.semantic_head = zero_init(nn.Linear(width, FEATURES_PER_PATCH))
        self.mask_head = zero_init(nn.Linear(width, level_count)) if sizes.design == "ascm" else None
        self.variance_head = zero_init(nn.Linear(width, FEATURES_PER_PATCH)) if sizes.design == "vae" else None

        # Embeddings of the mask level.
        self.encoder_level = nn.Parameter(_LEVEL_EMBEDDING_INIT_STD * torch.randn(level_count, width))
        self.decoder_level = nn.Parameter(_LEVEL_EMBEDDING_INIT_STD * torch.randn(level_count, width))
        self.log_gains = nn.Parameter(torch.zeros(level_count, FEATURES_PER_PATCH))

        # Input projections of the channel encoder and the channel decoder.
        self.encoder_entry = nn.Linear(FEATURES_PER_PATCH, width)
        self.decoder_entry = nn.Linear(FEATURES_PER_PATCH, width)
        channel_layers: list[nn.Module]
        if sizes.jscc_layers:
            channel_layers = [networks.WindowAttentionLayer(width) for _ in range(sizes.jscc_layers)]
        else:
            channel_layers = [networks.FeedForward(width)]
        self.channel_encoder = nn.Sequential(*channel_layers, zero_init(nn.Linear(width, FEATURES_PER_PATCH)))
        self.channel_decoder = networks.FeedForward(width)
        self.semantic_decoder = decoder_class(width, sizes.decoder_layers)

        self.register_buffer("level_feature_counts", torch.tensor(FEATURE_COUNTS_BY_LEVEL), persistent=False)
        self.register_buffer("components", torch.zeros(VALUES_PER_PATCH, FEATURES_PER_PATCH))
        self.register_buffer("deviations", torch.ones(FEATURES_PER_PATCH))

    def fit_basis(self, images: Tensor) -> None:
        """Set the KLT basis and its coefficients' standard deviations from training images (B, 4, H, W)."""
        pixel_count = PATCH_SIZE**2
        patches = split_into_patches(to_centered_channels(images)).flatten(0, 2)
        # Exclude fully transparent patches, which are seldom sent.
        has_content = patches[:, -pixel_count:].amin(1) < _TRANSPARENCY_SCALE
        patches = patches[has_content]
        moments = patches.T @ patches / len(patches)

        # The mean colors come first, even if a gradient has more variance than one of them.
        constant_basis = torch.eye(IMAGE_CHANNEL_COUNT).repeat_interleave(pixel_count, 0) / PATCH_SIZE
        color_axes = _compute_principal_axes(constant_basis.T @ moments @ constant_basis)
        mean_color_basis = constant_basis @ color_axes[:, :MEAN_COLOR_FEATURE_COUNT]
        detail_projection = torch.eye(VALUES_PER_PATCH) - mean_color_basis @ mean_color_basis.T
        detail_basis = _compute_principal_axes(detail_projection @ moments @ detail_projection)

        self.components.copy_(torch.cat([mean_color_basis, detail_basis], dim=1)[:, :FEATURES_PER_PATCH])
        variances = (self.components * (moments @ self.components)).sum(0)
        self.deviations.copy_(variances.clamp(min=_MIN_COMPONENT_VARIANCE).sqrt())

    def _sum_features_by_level(self, values: Tensor) -> Tensor:
        """Sum (..., 96) over the features that each mask level sends, giving (..., levels)."""
        return functional.pad(values.cumsum(-1), (1, 0))[..., self.level_feature_counts]

    def _predict_linear_errors(self, patches: Tensor, coefficients: Tensor, snr_db: Tensor) -> Tensor:
        """Return each block's MSE at each level for the plain KLT code: dropped features plus channel noise."""
        coefficient_energy = _average_over_blocks(coefficients.square())
        patch_energy = _average_over_blocks(patches.square().sum(3))[..., None]
        dropped_energy = (patch_energy - self._sum_features_by_level(coefficient_energy)).clamp(min=0)

        symbol_energy = self._sum_features_by_level(coefficient_energy / self.deviations)
        symbol_power = symbol_energy / self.level_feature_counts.clamp(min=1)
        snr = 10 ** (snr_db[:, None, None, None] / 10)
        noise_energy = symbol_power * self._sum_features_by_level(self.deviations) / (1 + snr)
        color_value_count = 3 * PATCH_SIZE**2
        errors: Tensor = (dropped_energy + noise_energy) / color_value_count + MSE_FLOOR
        return errors

    def _embed_snr(self, snr_db: Tensor) -> Tensor:
        """Embed the target SNRs (B,) as a condition of shape (B, 1, 1, width)."""
        embedding: Tensor = self.planned_snr(normalize_snr(snr_db))
        return embedding[:, None, None]

    def extract_features(self, images: Tensor, snr_db: Tensor) -> SemanticFeatures:
        """Run the semantic encoder and its heads on images (B, 4, H, W), for the target SNRs (B,)."""
        centered = to_centered_channels(images)
        patches = split_into_patches(centered)
        coefficients = _multiply_in_float32(patches, self.components)
        tokens = self.semantic_encoder(_ENCODER_INPUT_SCALE * centered, self._embed_snr(snr_db))

        log_errors = None
        if self.mask_head is not None:
            log_error_correction = _average_over_blocks(self.mask_head(tokens).float())
            log_errors = self._predict_linear_errors(patches, coefficients, snr_db).log() + log_error_correction
        log_variance = None
        if self.variance_head is not None:
            log_variance = (self.variance_head(tokens).float() + _INITIAL_LOG_VARIANCE).clamp(*_LOG_VARIANCE_RANGE)
        features = coefficients + _FEATURE_CORRECTION_SCALE * self.semantic_head(tokens).float()
        return SemanticFeatures(features=features, log_errors=log_errors, log_variance=log_variance)

    def get_feature_mask(self, levels: Tensor) -> Tensor:
        """Return which features are sent at the given mask levels, as booleans of shape (B, H / 8, W / 8, 96)."""
        feature_counts = self.level_feature_counts[expand_blocks_to_patches(levels)]
        return torch.arange(FEATURES_PER_PATCH, device=levels.device) < feature_counts[..., None]

    def get_gains(self, levels: Tensor) -> Tensor:
        """Return the factors from features to amplitudes at the given mask levels, shape (B, H / 8, W / 8, 96).

        Up to a learned correction, they make a feature's power proportional to its standard deviation, which minimizes
        the squared error at a high SNR.
        """
        gains_by_level = self.deviations.rsqrt() * self.log_gains.exp()
        return expand_blocks_to_patches(functional.embedding(levels, gains_by_level))

    def encode_channel(self, features: Tensor, levels: Tensor, snr_db: Tensor) -> Tensor:
        """Run the channel encoder.

        Args:
            features: Shape (B, H / 8, W / 8, 96).
            levels: The mask levels, shape (B, H / 16, W / 16).
            snr_db: The target SNRs, shape (B,).

        Returns:
            Amplitudes in the shape of `features`, zero outside the feature mask and not yet normalized in power.
        """
        mask = self.get_feature_mask(levels)
        condition = self._embed_snr(snr_db)
        amplitudes = features * self.get_gains(levels)
        # Attention layers also see the dropped features, so that they can encode them into the ones that are sent.
        if not self.sizes.jscc_layers:
            amplitudes = amplitudes * mask
        tokens = self.encoder_entry(amplitudes)
        level_embedding = expand_blocks_to_patches(functional.embedding(levels, self.encoder_level))
        correction: Tensor = self.channel_encoder(tokens + level_embedding + condition).float()
        return (amplitudes + _AMPLITUDE_CORRECTION_SCALE * correction) * mask

    def decode_channel(self, equalized: EqualizedFeatures, levels: Tensor) -> tuple[Tensor, Tensor]:
        """Run the channel decoder on received amplitudes with the given mask levels.

        Returns:
            Linear estimates of the features, shape (B, H / 8, W / 8, 96); and the tokens for the semantic decoder,
            shape (B, H / 8, W / 8, width).
        """
        noise_inputs = torch.cat([equalized.noise_power.log() + _LOG_NOISE_OFFSET, equalized.contrast.log()], dim=3)
        condition = self.measured_noise(noise_inputs / _NOISE_CONDITION_DIVISOR)
        tokens = self.decoder_entry(_DECODER_INPUT_SCALE * equalized.amplitudes)
        tokens = tokens + expand_blocks_to_patches(functional.embedding(levels, self.decoder_level))
        features = equalized.amplitudes / self.get_gains(levels)
        return features, self.channel_decoder(tokens + condition)

    def generate_images(self, features: Tensor, tokens: Tensor) -> Tensor:
        """Reconstruct unclipped images (B, 4, H, W) from the two outputs of `decode_channel`."""
        linear_images = merge_patches(_multiply_in_float32(features, self.components.T))
        correction = self.semantic_decoder(tokens).float()
        return _from_centered_channels(linear_images + _PIXEL_CORRECTION_SCALE * correction)
