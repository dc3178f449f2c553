"""The network architectures of the channel estimators, which work on images of shape (batch, channels, 16, 48).

The names of attributes that hold parameters are keys in the weights files.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gensec_models.estimation.examples import COLUMN_COUNT, ROW_COUNT
from gensec_models.nn.layers import make_zero_output_mlp, zero_init

_OUTPUT_CHANNEL_COUNT = 2
"""The real and the imaginary part."""
_BOTTLENECK_SHAPE = (ROW_COUNT // 4, COLUMN_COUNT // 4)
"""The image size after the U-Net's two downsampling steps."""
_MLP_WIDTH_FACTOR = 6
"""Hidden width of `Mlp`, relative to the architecture's `width`."""
_LEAKY_RELU_SLOPE = 0.2


class _ConditionedResidualBlock(nn.Module):
    """Two 3 x 3 convolutions in a residual branch. A context vector scales the skip path and shifts the branch."""

    def __init__(self, width: int, context_width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, kernel_size=3, padding=1)
        self.second = nn.Conv2d(width, width, kernel_size=3, padding=1)
        self.gates = zero_init(nn.Linear(context_width, 2 * width))

    def forward(self, images: Tensor, context: Tensor) -> Tensor:
        scale, shift = self.gates(context)[..., None, None].chunk(2, 1)
        output: Tensor = images * (1 + scale) + self.second(functional.silu(self.first(images) + shift))
        return output


class UNet(nn.Module):
    """A U-Net with three resolutions. Dense layers at the coarsest let every output depend on the whole burst.

    Args:
        channel_count: Number of input channels.
        condition_width: Number of scalar inputs.
        width: Number of channels at full resolution. The coarser resolutions have two and three times as many.

    Attributes:
        place: A learned position embedding for each row and subcarrier.
        gather: Maps the coarsest image to the context vector.
        spread: Maps the context vector back to the coarsest image.
    """

    def __init__(self, channel_count: int, condition_width: int, width: int) -> None:
        super().__init__()
        context_width = 4 * width
        bottleneck_channel_count = width // 2
        bottleneck_size = bottleneck_channel_count * _BOTTLENECK_SHAPE[0] * _BOTTLENECK_SHAPE[1]
        self.embed = nn.Sequential(nn.Linear(condition_width, context_width), nn.SiLU())
        self.enter = nn.Conv2d(channel_count, width, kernel_size=1)
        self.leave = zero_init(nn.Conv2d(width, _OUTPUT_CHANNEL_COUNT, kernel_size=1))
        self.place = nn.Parameter(torch.zeros(width, ROW_COUNT, COLUMN_COUNT))
        self.down = nn.ModuleList(
            nn.Conv2d(factor * width, (factor + 1) * width, kernel_size=2, stride=2) for factor in (1, 2)
        )
        self.up = nn.ModuleList(nn.Conv2d((factor + 1) * width, factor * width, kernel_size=1) for factor in (2, 1))
        self.blocks = nn.ModuleList(
            _ConditionedResidualBlock(factor * width, context_width) for factor in (1, 2, 3, 2, 1)
        )
        self.gather = nn.Sequential(
            nn.Conv2d(3 * width, bottleneck_channel_count, kernel_size=1),
            nn.Flatten(),
            nn.Linear(bottleneck_size, context_width),
        )
        self.spread = nn.Sequential(
            nn.Linear(context_width, bottleneck_size),
            nn.Unflatten(1, (-1, *_BOTTLENECK_SHAPE)),
            nn.Conv2d(bottleneck_channel_count, 3 * width, kernel_size=1),
        )

    def forward(self, images: Tensor, condition: Tensor) -> Tensor:
        """Map `images` (batch, channel_count, 16, 48) and `condition` (batch, condition_width) to two channels."""
        images = (self.enter(images) + self.place).contiguous(memory_format=torch.channels_last)
        context = self.embed(condition)
        skip_connections = []
        for block_index, downsample in enumerate(self.down):
            images = self.blocks[block_index](images, context)
            skip_connections.append(images)
            images = downsample(images)

        middle_index = len(self.down)
        context = context + self.gather(images)
        images = self.blocks[middle_index](images + self.spread(context), context)

        for block_index, reduce_channels in enumerate(self.up, start=middle_index + 1):
            upsampled = functional.interpolate(reduce_channels(images), scale_factor=2, mode="bilinear")
            images = self.blocks[block_index](upsampled + skip_connections.pop(), context)
        output: Tensor = self.leave(images)
        return output


class Mlp(nn.Module):
    """Dense layers over the whole image, after a 1 x 1 convolution reduces it to two channels.

    Args:
        channel_count: Number of input channels.
        condition_width: Number of scalar inputs.
        width: The hidden layers have `_MLP_WIDTH_FACTOR` times this number of units.
    """

    def __init__(self, channel_count: int, condition_width: int, width: int) -> None:
        super().__init__()
        image_size = _OUTPUT_CHANNEL_COUNT * ROW_COUNT * COLUMN_COUNT
        self.enter = nn.Conv2d(channel_count, _OUTPUT_CHANNEL_COUNT, kernel_size=1)
        self.dense = make_zero_output_mlp(image_size + condition_width, _MLP_WIDTH_FACTOR * width, image_size)

    def forward(self, images: Tensor, condition: Tensor) -> Tensor:
        """Map `images` (batch, channel_count, 16, 48) and `condition` (batch, condition_width) to two channels."""
        output = self.dense(torch.cat([self.enter(images).flatten(1), condition], 1))
        return torch.unflatten(output, 1, (_OUTPUT_CHANNEL_COUNT, ROW_COUNT, COLUMN_COUNT))


def make_discriminator(channel_count: int, width: int) -> nn.Sequential:
    """Create the GAN's discriminator, which scores each patch of an image as real or generated.

    Args:
        channel_count: Number of input channels.
        width: Number of channels of the first hidden layer.

    Returns:
        A network from shape (batch, channel_count, 16, 48) to (batch, 1, 4, 12).
    """
    return nn.Sequential(
        nn.Conv2d(channel_count, width, kernel_size=4, stride=2, padding=1),
        nn.LeakyReLU(_LEAKY_RELU_SLOPE),
        nn.Conv2d(width, 2 * width, kernel_size=4, stride=2, padding=1),
        nn.LeakyReLU(_LEAKY_RELU_SLOPE),
        nn.Conv2d(2 * width, 1, kernel_size=3, padding=1),
    )
