"""The transformer and convolutional backbones of the image model.

They map between images (B, 4, H, W) and tokens (B, H / 8, W / 8, width), for any H and W that are multiples of 8.
The attribute names of the modules are keys in stored weights.
"""

from torch import Tensor, nn
from torch.nn import functional

from gensec_models.nn.layers import zero_init

PATCH_SIZE = 8
"""Side length in pixels of the square that one token represents."""
IMAGE_CHANNEL_COUNT = 4
"""Three colors and transparency."""
VALUES_PER_PATCH = IMAGE_CHANNEL_COUNT * PATCH_SIZE**2

_WINDOW_SIZE = 4
"""Side length in tokens of an attention window."""
_ATTENTION_HEAD_WIDTH = 32
_FEED_FORWARD_EXPANSION = 3
"""Ratio of a feed-forward network's hidden width to the token width."""
_CONVOLUTION_RESIDUAL_SCALE = 0.5
"""Weight of the convolution branch in a residual block."""


def to_channels_first(tokens: Tensor) -> Tensor:
    """Permute (B, rows, columns, C) to (B, C, rows, columns)."""
    return tokens.permute(0, 3, 1, 2)


def to_channels_last(feature_maps: Tensor) -> Tensor:
    """Permute (B, C, rows, columns) to (B, rows, columns, C)."""
    return feature_maps.permute(0, 2, 3, 1)


def split_into_patches(images: Tensor) -> Tensor:
    """Rearrange images (B, 4, H, W) into flattened patches (B, H / 8, W / 8, 256), ordered channel by channel."""
    return to_channels_last(functional.pixel_unshuffle(images, PATCH_SIZE))


def merge_patches(patches: Tensor) -> Tensor:
    """Rearrange flattened patches (B, H / 8, W / 8, 256) into images (B, 4, H, W)."""
    return functional.pixel_shuffle(to_channels_first(patches), PATCH_SIZE)


def _apply_layers(layers: nn.Sequential, values: Tensor) -> Tensor:
    """Apply each layer in turn, as `nn.Sequential.forward` does, for subclasses that override that method."""
    for layer in layers:
        values = layer(values)
    return values


class FeedForward(nn.Sequential):
    """A pre-norm residual MLP over tokens (..., width), initialized as the identity."""

    def __init__(self, width: int) -> None:
        hidden_width = _FEED_FORWARD_EXPANSION * width
        super().__init__(
            nn.LayerNorm(width), nn.Linear(width, hidden_width), nn.SiLU(), zero_init(nn.Linear(hidden_width, width))
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """Add the MLP's output to each token."""
        return tokens + _apply_layers(self, tokens)


class WindowAttentionLayer(nn.Module):
    """A transformer layer whose self-attention is limited to windows of 4 x 4 tokens.

    A depthwise 3 x 3 convolution provides the positional encoding, and passes information between windows.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.position = nn.Conv2d(width, width, kernel_size=3, padding=1, groups=width)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.out = zero_init(nn.Linear(width, width))
        self.feed_forward = FeedForward(width)

    def _attend_within_windows(self, tokens: Tensor) -> Tensor:
        """Apply multi-head self-attention to each window of (B, rows, columns, width), zero-padding partial ones."""
        _, row_count, column_count, width = tokens.shape
        padded = functional.pad(tokens, (0, 0, 0, -column_count % _WINDOW_SIZE, 0, -row_count % _WINDOW_SIZE))
        # Shape (B, window_rows, window_columns, 4, 4, width).
        windows = padded.unflatten(2, (-1, _WINDOW_SIZE)).unflatten(1, (-1, _WINDOW_SIZE)).transpose(2, 3)
        projections = self.query_key_value(windows.reshape(-1, _WINDOW_SIZE**2, width))
        # Each has the shape (windows, heads, 16, head_width).
        query, key, value = projections.unflatten(-1, (3, -1, _ATTENTION_HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        logits = query @ key.mT * _ATTENTION_HEAD_WIDTH**-0.5
        head_outputs: Tensor = logits.softmax(-1, dtype=value.dtype) @ value
        window_outputs = head_outputs.transpose(1, 2).reshape(windows.shape)
        padded_outputs = window_outputs.transpose(2, 3).reshape(padded.shape)
        return padded_outputs[:, :row_count, :column_count]

    def forward(self, tokens: Tensor) -> Tensor:
        """Transform tokens of shape (B, rows, columns, width)."""
        normalized = self.norm(tokens)
        local_context = to_channels_last(self.position(to_channels_first(normalized)))
        attended = self._attend_within_windows(local_context + normalized.to(local_context.dtype))
        outputs: Tensor = self.feed_forward(tokens + self.out(attended + local_context))
        return outputs


class TransformerEncoder(nn.Module):
    """A linear patch embedding, followed by window attention layers."""

    def __init__(self, width: int, layer_count: int) -> None:
        super().__init__()
        self.patch_embedding = nn.Linear(VALUES_PER_PATCH, width)
        self.layers = nn.Sequential(*(WindowAttentionLayer(width) for _ in range(layer_count)))

    def forward(self, images: Tensor, condition: Tensor) -> Tensor:
        """Encode images as tokens. The `condition` (B, 1, 1, width) is added to every patch embedding."""
        embeddings = self.patch_embedding(split_into_patches(images)).float()
        tokens: Tensor = self.layers(embeddings + condition)
        return tokens


class TransformerDecoder(nn.Module):
    """Window attention layers, followed by a linear projection of each token to its patch."""

    def __init__(self, width: int, layer_count: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(WindowAttentionLayer(width) for _ in range(layer_count)))
        self.patches = zero_init(nn.Linear(width, VALUES_PER_PATCH))

    def forward(self, tokens: Tensor) -> Tensor:
        """Decode tokens (B, H / 8, W / 8, width) to images (B, 4, H, W)."""
        return merge_patches(self.patches(self.layers(tokens)))


class _ResidualConvolution(nn.Sequential):
    """A pre-activation residual 3 x 3 convolution of feature maps (B, width, rows, columns)."""

    def __init__(self, width: int) -> None:
        super().__init__(nn.SiLU(), nn.Conv2d(width, width, kernel_size=3, padding=1))

    def forward(self, feature_maps: Tensor) -> Tensor:
        return feature_maps + _CONVOLUTION_RESIDUAL_SCALE * _apply_layers(self, feature_maps)


def _make_downsampling_layer(input_width: int, output_width: int) -> nn.Conv2d:
    """Create a convolution that halves the resolution."""
    return nn.Conv2d(input_width, output_width, kernel_size=4, stride=2, padding=1)


def _make_upsampling_layer(input_width: int, output_width: int) -> nn.ConvTranspose2d:
    """Create a transposed convolution that doubles the resolution."""
    return nn.ConvTranspose2d(input_width, output_width, kernel_size=4, stride=2, padding=1)


class ConvolutionEncoder(nn.Module):
    """Three strided convolutions, followed by residual convolutions."""

    def __init__(self, width: int, layer_count: int) -> None:
        super().__init__()
        self.down = nn.Sequential(
            _make_downsampling_layer(IMAGE_CHANNEL_COUNT, width // 4),
            nn.PReLU(width // 4),
            _make_downsampling_layer(width // 4, width // 2),
            nn.PReLU(width // 2),
            _make_downsampling_layer(width // 2, width),
        )
        self.layers = nn.Sequential(*(_ResidualConvolution(width) for _ in range(layer_count)))

    def forward(self, images: Tensor, condition: Tensor) -> Tensor:
        """Encode images as tokens. The `condition` (B, 1, 1, width) is added after the downsampling."""
        feature_maps = self.down(images).float() + to_channels_first(condition)
        return to_channels_last(self.layers(feature_maps))


class DeconvolutionDecoder(nn.Sequential):
    """Residual convolutions, followed by three transposed convolutions."""

    def __init__(self, width: int, layer_count: int) -> None:
        super().__init__(
            *(_ResidualConvolution(width) for _ in range(layer_count)),
            _make_upsampling_layer(width, width // 2),
            nn.PReLU(width // 2),
            _make_upsampling_layer(width // 2, width // 4),
            nn.PReLU(width // 4),
            _make_upsampling_layer(width // 4, IMAGE_CHANNEL_COUNT),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """Decode tokens (B, H / 8, W / 8, width) to images (B, 4, H, W)."""
        return _apply_layers(self, to_channels_first(tokens))
