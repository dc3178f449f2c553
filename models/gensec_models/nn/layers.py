"""Layers that several models share.

The names of attributes that hold parameters are keys in the weights files.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

LayerT = TypeVar("LayerT", bound=nn.Module)

GROUP_OFFSET_SCALE = 6
"""Scales a point's offset from the center of its point group, about a sixth of the object's radius, to order 1."""

_INITIAL_LOG_LOCALITY_RANGE = (-1.0, 2.5)
"""The attention heads start evenly spaced in this range, from nearly global to local."""
_POSITION_FREQUENCIES = (2, 4, 8)
"""Of the sinusoidal encoding of a point group's center, in radians per RMS radius of the object."""
_INDEX_EMBEDDING_INITIAL_STD = 0.1


def pad_batch(rows: Tensor, multiple: int = 64, value: int = 0) -> Tensor:
    """Append rows until the length of the first axis is a multiple of `multiple`.

    This limits the number of distinct shapes. On a CPU, each new shape of a matrix product is compiled, which takes
    about a millisecond.

    Args:
        rows: Shape (row_count, ...).
        multiple: The granularity of the padded row count.
        value: The fill value of the appended rows.

    Returns:
        The padded tensor, or `rows` itself if it needs no padding.
    """
    padding_count = -len(rows) % multiple
    if not padding_count:
        return rows
    return torch.cat([rows, rows.new_full((padding_count, *rows.shape[1:]), value)])


def zero_init(layer: LayerT) -> LayerT:
    """Set all parameters of `layer` to zero and return it, so that a residual branch has no effect until trained."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def make_mlp(input_width: int, hidden_width: int, output_width: int) -> nn.Sequential:
    """Create a multilayer perceptron of two linear layers with a SiLU between them."""
    return nn.Sequential(nn.Linear(input_width, hidden_width), nn.SiLU(), nn.Linear(hidden_width, output_width))


def make_zero_output_mlp(input_width: int, hidden_width: int, output_width: int) -> nn.Sequential:
    """Create a multilayer perceptron of three linear layers, whose output is zero before training."""
    hidden_layers = make_mlp(input_width, hidden_width, hidden_width)
    return nn.Sequential(*hidden_layers, nn.SiLU(), zero_init(nn.Linear(hidden_width, output_width)))


class TransformerLayer(nn.Module):
    """Pre-norm self-attention and feed-forward network, with attention biased toward spatially near tokens.

    Each head subtracts `exp(locality) * squared_distance` from its attention logits, and learns its `locality`.
    """

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.attention_norm = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width, bias=False)
        self.attention_out = zero_init(nn.Linear(width, width, bias=False))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.SiLU(), zero_init(nn.Linear(2 * width, width))
        )
        self.locality = nn.Parameter(torch.linspace(*_INITIAL_LOG_LOCALITY_RANGE, head_count))

    def forward(self, tokens: Tensor, squared_distances: Tensor) -> Tensor:
        """Apply attention and the feed-forward network, each as a residual branch.

        Args:
            tokens: Shape (batch, token_count, width).
            squared_distances: Between the positions of the tokens, shape (batch, token_count, token_count).

        Returns:
            The shape of `tokens`.
        """
        projected = self.query_key_value(self.attention_norm(tokens))
        query, key, value = projected.unflatten(-1, (3, self.head_count, -1)).permute(2, 0, 3, 1, 4)
        attention_bias = -self.locality.exp()[:, None, None] * squared_distances[:, None]
        attended = functional.scaled_dot_product_attention(query, key, value, attn_mask=attention_bias)
        tokens = tokens + self.attention_out(attended.transpose(1, 2).flatten(2))
        output: Tensor = tokens + self.feed_forward(tokens)
        return output


class Transformer(nn.Module):
    """A stack of `TransformerLayer`s over tokens that have positions in 3D space."""

    def __init__(self, width: int, head_count: int, layer_count: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(TransformerLayer(width, head_count) for _ in range(layer_count))

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """Apply all layers.

        Args:
            tokens: Shape (batch, token_count, width).
            positions: Shape (batch, token_count, 3). No gradient flows into them.

        Returns:
            The shape of `tokens`.
        """
        positions = positions.detach()
        squared_distances = (positions[:, :, None] - positions[:, None]).square().sum(-1)
        for layer in self.layers:
            tokens = layer(tokens, squared_distances)
        return tokens


class PointGroupEmbedding(nn.Module):
    """Embeds each group of ordered points as one token.

    The token is the sum of three embeddings: of the points relative to the group's center (`shape`), of that center
    (`position`), and of the group's index (`slot`).
    """

    def __init__(self, group_count: int, points_per_group: int, width: int) -> None:
        super().__init__()
        self.shape = nn.Linear(3 * points_per_group, width)
        self.position = nn.Linear(3 * (1 + 2 * len(_POSITION_FREQUENCIES)), width)
        self.slot = nn.Parameter(_INDEX_EMBEDDING_INITIAL_STD * torch.randn(group_count, width))

    def forward(self, point_groups: Tensor) -> Tensor:
        """Map `point_groups` (batch, group_count, points_per_group, 3) to tokens (batch, group_count, width)."""
        centers = point_groups.mean(2)
        angles = torch.cat([frequency * centers for frequency in _POSITION_FREQUENCIES], -1)
        position_embedding: Tensor = self.position(torch.cat([centers, angles.sin(), angles.cos()], -1))
        offsets = point_groups - centers[:, :, None]
        shape_embedding: Tensor = self.shape(GROUP_OFFSET_SCALE * offsets.flatten(2))
        return shape_embedding + position_embedding + self.slot


class ConditionedBlock(nn.Module):
    """The C-PC block of GenSeC-PC (eq. 25): a pointwise linear layer, gated and shifted by a condition."""

    def __init__(self, input_width: int, output_width: int, condition_width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(input_width, output_width, bias=False)
        self.control = nn.Linear(condition_width, 2 * output_width)

    def forward(self, point_features: Tensor, condition: Tensor) -> Tensor:
        """Compute `2 * sigmoid(gate) * linear(point_features) + shift`, with gate and shift from `condition`.

        Args:
            point_features: Shape (batch, group_count, points_per_group, input_width).
            condition: Shape (batch, group_count, condition_width).

        Returns:
            Shape (batch, group_count, points_per_group, output_width).
        """
        gate, shift = self.control(condition)[:, :, None].chunk(2, -1)
        return torch.addcmul(shift, 2 * gate.sigmoid(), self.linear(point_features))


class ConditionedStack(nn.ModuleList):
    """`ConditionedBlock`s joined by leaky ReLUs. It treats each point independently, and outputs zero until trained.

    Args:
        widths: Channel counts of the input, of each hidden layer and of the output.
        condition_width: Number of channels of the condition.
    """

    def __init__(self, widths: Sequence[int], condition_width: int) -> None:
        blocks = [
            ConditionedBlock(input_width, output_width, condition_width)
            for input_width, output_width in pairwise(widths)
        ]
        zero_init(blocks[-1])
        super().__init__(blocks)

    def forward(self, point_features: Tensor, condition: Tensor) -> Tensor:
        """Apply all blocks with the same `condition`. The shapes are those of `ConditionedBlock.forward`."""
        for block_index, block in enumerate(self):
            if block_index > 0:
                point_features = functional.leaky_relu(point_features)
            point_features = block(point_features, condition)
        return point_features
