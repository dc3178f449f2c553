"""The network of the point codec, which combines the four stages of either design."""

from torch import Tensor, nn

from gensec_models.pointcodec.pooled.diffusion import PooledDiffusionDecoder
from gensec_models.pointcodec.pooled.jscc import PooledJsccDecoder, PooledJsccEncoder
from gensec_models.pointcodec.pooled.semantic import PooledSemanticEncoder
from gensec_models.pointcodec.recipe import PooledSizes, TokenSizes
from gensec_models.pointcodec.token.basis import ShapeBasis
from gensec_models.pointcodec.token.diffusion import TokenDiffusionDecoder
from gensec_models.pointcodec.token.jscc import TokenJsccDecoder, TokenJsccEncoder
from gensec_models.pointcodec.token.semantic import TokenSemanticEncoder


class PointModel(nn.Module):
    """The four stages of the point codec.

    The transmitter calls `semantic_encoder` and `encode`, and the receiver `decode` and `diffusion_decoder`. Features
    have the shape (batch, token_count, channels), where token_count is 1 in the pooled design.

    Args:
        sizes: The architecture. Its class selects the design.
    """

    semantic_encoder: TokenSemanticEncoder | PooledSemanticEncoder
    jscc_encoder: TokenJsccEncoder | PooledJsccEncoder
    jscc_decoder: TokenJsccDecoder | PooledJsccDecoder
    diffusion_decoder: TokenDiffusionDecoder | PooledDiffusionDecoder

    def __init__(self, sizes: TokenSizes | PooledSizes) -> None:
        super().__init__()
        self.sizes = sizes
        if isinstance(sizes, TokenSizes):
            self.semantic_encoder = TokenSemanticEncoder(sizes)
            self.basis = ShapeBasis()
            self.jscc_encoder = TokenJsccEncoder(sizes)
            self.jscc_decoder = TokenJsccDecoder(sizes)
            self.diffusion_decoder = TokenDiffusionDecoder(sizes)
        else:
            self.semantic_encoder = PooledSemanticEncoder(sizes)
            self.jscc_encoder = PooledJsccEncoder(sizes)
            self.jscc_decoder = PooledJsccDecoder(sizes)
            self.diffusion_decoder = PooledDiffusionDecoder(sizes)
            if sizes.wiener_gains:
                self.jscc_decoder.initialize_matched_filters(self.jscc_encoder)

    def encode(self, feature: Tensor, snr_db: Tensor, rate: Tensor) -> Tensor:
        """Map a semantic feature to channel symbols.

        Args:
            feature: The output of `semantic_encoder`.
            snr_db: The SNR that the transmitter expects, shape (batch,).
            rate: Number of real symbols in each frame, shape (batch,).

        Returns:
            Shape (batch, 1024). The first `rate` symbols have a mean square of 1, and the others are zero.
        """
        if isinstance(self.jscc_encoder, TokenJsccEncoder):
            return self.jscc_encoder.forward(feature, snr_db, rate, self.basis)
        return self.jscc_encoder.forward(feature, snr_db, rate)

    def decode(self, estimates: Tensor, reliability: Tensor, rate: Tensor) -> Tensor:
        """Map received symbols to the feature that `diffusion_decoder` takes.

        Args:
            estimates: LMMSE estimates of the symbols, shape (batch, 1024), zero where nothing was received.
            reliability: SNR / (1 + SNR) of each symbol, shape (batch, 1024), zero where nothing was received.
            rate: Number of real symbols in each frame, shape (batch,).
        """
        if isinstance(self.jscc_decoder, TokenJsccDecoder):
            return self.jscc_decoder.forward(estimates, reliability, rate, self.basis)
        return self.jscc_decoder.forward(estimates, reliability, rate)

    def estimate_point_groups(self, feature: Tensor) -> tuple[Tensor, Tensor]:
        """Decode a received feature of the token design deterministically, as the input of a surface model.

        Returns:
            The points, shape (batch, token_count, points_per_group, 3), and the tokens, (batch, token_count, width).
        """
        assert isinstance(self.diffusion_decoder, TokenDiffusionDecoder)
        return self.diffusion_decoder.estimate_in_one_step(feature)
