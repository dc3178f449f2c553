"""The joint source-channel coding (JSCC) network for the voxel occupancy of blocks.

It follows GenSeC-PC's architecture of a semantic encoder, a JSCC encoder and a JSCC decoder, with one block of voxels
as a token. Occupancy enters and leaves the network as the lowest 8 x 8 x 8 coefficients of a block's discrete cosine
transform (DCT), so the same weights serve every block size.

The numeric scales below bring inputs and outputs to the order of 1. Trained weights depend on them.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from gensec_models.compression.grid_cells import NEIGHBOR_COUNT
from gensec_models.dense.geometry.symbol_allocation import MAX_BLOCK_SYMBOLS
from gensec_models.dense.recipe import DenseSizes
from gensec_models.nn.gates import GatedAdaptation, normalize_snr
from gensec_models.nn.layers import zero_init

REFERENCE_BLOCK_SIZE = 11
"""Networks take the block size as the logarithm of its ratio to this value."""
_FREQUENCY_COUNT = 8
"""The number of DCT frequencies along each axis."""
_MESSAGE_WIDTH = 16
"""The number of features that a block passes to its neighbors in one layer."""
_MAX_BLOCKS_PER_CHUNK = 4096
"""Limits the memory for the gathered messages of one layer."""

# The context features: one for each neighbor, and two for the block size.
_CONTEXT_WIDTH = NEIGHBOR_COUNT + 2
_NEIGHBOR_FEATURE_SCALE = 2
_NEIGHBOR_FEATURE_OFFSET = 0.7
_BLOCK_SIZE_FEATURE_SCALE = 3

# An input coefficient of radial frequency f is multiplied by scale / block_size / (1 + f / corner) ** decay.
_INPUT_SPECTRUM_SCALE = 4
_INPUT_SPECTRUM_CORNER = 3
_INPUT_SPECTRUM_DECAY = 0.4
# An output coefficient of radial frequency f is multiplied by scale / (1 + f) ** decay.
_OUTPUT_SPECTRUM_SCALE = 0.4
_OUTPUT_SPECTRUM_DECAY = 1.5
_OUTPUT_LOGIT_BIAS = -2
"""The occupancy logit of an untrained model. Most voxels are empty."""

_SYMBOL_INPUT_SCALE = 2
_RELIABILITY_LIMIT = 1.001
"""Slightly above 1, so that log(_RELIABILITY_LIMIT - reliability) is finite."""
_LOG_SNR_FEATURE_DIVISOR = 3
_POWER_EPSILON = 1e-6


class BlockNeighborhood(NamedTuple):
    """The adjacency of the occupied blocks, which the encoder and the decoder both know from the octree.

    Attributes:
        neighbor_indices: For each of a block's 27 neighbors, its index in the batch or -1, shape (block_count, 27).
        neighbor_mask: Whether the scan has each of those neighbors, with the same shape. It differs from
            `neighbor_indices >= 0` only at the boundary of a training crop.
        block_size: The number of voxels along the edge of a block.
    """

    neighbor_indices: Tensor
    neighbor_mask: Tensor
    block_size: int


def create_symbol_mask(symbol_counts: Tensor) -> Tensor:
    """Return a mask of shape (block_count, MAX_BLOCK_SYMBOLS) that selects each block's first `symbol_counts`."""
    return torch.arange(MAX_BLOCK_SYMBOLS, device=symbol_counts.device) < symbol_counts[:, None]


def _create_dct_basis(block_size: int, device: torch.device) -> Tensor:
    """Return the DCT-II basis, shape (8, block_size). Rows have mean square 1, or are 0 from `block_size` on."""
    frequencies = torch.arange(_FREQUENCY_COUNT, device=device)[:, None]
    voxel_centers = torch.arange(block_size, device=device) + 0.5
    cosines = torch.cos(math.pi * frequencies * voxel_centers / block_size)
    basis = cosines * torch.where(frequencies > 0, math.sqrt(2), 1)
    return basis.masked_fill(frequencies >= block_size, 0)


def _apply_separable_transform(cubes: Tensor, matrix: Tensor) -> Tensor:
    """Multiply cubes of m^3 values by a matrix of shape (m, n) along each axis, giving shape (cube_count, n, n, n)."""
    matrix = matrix.contiguous()
    input_size, output_size = matrix.shape
    # One product for the last two axes is faster than one for each.
    planes = cubes.reshape(-1, input_size, input_size * input_size) @ torch.kron(matrix, matrix)
    first_axis_matrices = matrix.T.contiguous().expand(len(planes), output_size, input_size)
    return first_axis_matrices.bmm(planes).view(len(planes), output_size, output_size, output_size)


def _compute_context_features(neighborhood: BlockNeighborhood) -> Tensor:
    """Describe each block by its occupied neighbors and the block size, shape (block_count, _CONTEXT_WIDTH)."""
    neighbor_features = _NEIGHBOR_FEATURE_SCALE * neighborhood.neighbor_mask - _NEIGHBOR_FEATURE_OFFSET
    log_block_size = _BLOCK_SIZE_FEATURE_SCALE * math.log(neighborhood.block_size / REFERENCE_BLOCK_SIZE)
    squared_bandwidth = (_FREQUENCY_COUNT / neighborhood.block_size) ** 2
    size_features = neighbor_features.new_tensor([log_block_size, squared_bandwidth])
    return torch.cat([neighbor_features, size_features.expand(len(neighbor_features), -1)], 1)


def _normalize_power(symbols: Tensor, mask: Tensor, slice_indices: Tensor) -> Tensor:
    """Scale the symbols so that those which `mask` selects have a mean square of 1 in each slice."""
    block_totals = torch.stack([mask.sum(1), symbols.square().sum(1)], 1)
    slice_totals = torch.zeros_like(block_totals).index_add(0, slice_indices, block_totals)
    symbol_counts, energies = (slice_totals[slice_indices] + _POWER_EPSILON).chunk(2, 1)
    return symbols * (symbol_counts / energies).sqrt()


class SparseConvLayer(nn.Module):
    """A sparse 3 x 3 x 3 convolution over the occupied blocks, and then a gated feed-forward network (SwiGLU).

    Both are residual branches that start at zero. The convolution works on a narrow projection of the tokens.

    Args:
        width: The number of features of a token.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden_width = 3 * width // 2
        # The attribute names are keys in weights files. `narrow` and `mix` form the convolution.
        self.narrow = nn.Linear(width, _MESSAGE_WIDTH, bias=False)
        self.mix = zero_init(nn.Linear(NEIGHBOR_COUNT * _MESSAGE_WIDTH, width, bias=False))
        self.gate = nn.Linear(width, hidden_width)
        self.value = nn.Linear(width, hidden_width)
        self.out = zero_init(nn.Linear(hidden_width, width, bias=False))

    def forward(self, tokens: Tensor, neighbor_indices: Tensor) -> Tensor:
        """Update tokens of shape (block_count, width), given the `neighbor_indices` of a BlockNeighborhood."""
        # A first row of zeros is the message of an absent neighbor.
        messages = functional.pad(self.narrow(tokens), (0, 0, 1, 0))
        token_chunks = torch.split(tokens, _MAX_BLOCKS_PER_CHUNK)
        index_chunks = torch.split(neighbor_indices, _MAX_BLOCKS_PER_CHUNK)
        updated_chunks = [
            self._update_tokens(token_chunk, index_chunk, messages)
            for token_chunk, index_chunk in zip(token_chunks, index_chunks, strict=True)
        ]
        return torch.cat(updated_chunks)

    def _update_tokens(self, tokens: Tensor, neighbor_indices: Tensor, messages: Tensor) -> Tensor:
        """Apply both residual branches to one chunk of tokens, given the messages of all blocks."""
        neighbor_messages = messages.index_select(0, neighbor_indices.flatten() + 1).view(len(tokens), -1)
        tokens = tokens + self.mix(neighbor_messages)
        normalized = functional.layer_norm(tokens, tokens.shape[1:])
        hidden = functional.silu(self.gate(normalized)) * self.value(normalized)
        updated_tokens: Tensor = tokens + self.out(hidden)
        return updated_tokens


def _apply_layers(layers: nn.ModuleList, tokens: Tensor, neighborhood: BlockNeighborhood) -> Tensor:
    """Pass tokens through a stack of SparseConvLayers, and normalize the result."""
    for layer in layers:
        tokens = layer(tokens, neighborhood.neighbor_indices)
    return functional.layer_norm(tokens, tokens.shape[1:])


class GeometryModel(nn.Module):
    """Maps the voxel occupancy of blocks to real channel symbols, and noisy symbols to occupancy logits.

    The transmitter calls `compute_spectrum`, `extract_features` and `encode`. The receiver calls `decode` and
    `compute_logits`. The first and the last of these treat each block independently, so they can run in chunks.
    """

    def __init__(self, sizes: DenseSizes) -> None:
        super().__init__()
        width = sizes.width
        axis_frequencies = torch.arange(float(_FREQUENCY_COUNT))
        frequency_vectors = torch.cartesian_prod(axis_frequencies, axis_frequencies, axis_frequencies)
        self.radial_frequencies = nn.Buffer(frequency_vectors.norm(dim=1), persistent=False)
        coefficient_count = len(frequency_vectors)

        # The names of the following attributes are keys in weights files.
        # The semantic encoder.
        self.spectrum_in = nn.Linear(coefficient_count, width)
        self.context_in = nn.Linear(_CONTEXT_WIDTH, width)
        self.semantic = nn.ModuleList(SparseConvLayer(width) for _ in range(sizes.semantic_layers))

        # The JSCC encoder. Its condition, the "plan", is the mask of the transmitted symbols and the SNR.
        encoder_condition_width = MAX_BLOCK_SYMBOLS + 1
        self.plan_gate = GatedAdaptation(encoder_condition_width, width)
        self.plan_in = nn.Linear(encoder_condition_width, width)
        self.jscc = nn.ModuleList(SparseConvLayer(width) for _ in range(sizes.jscc_layers))
        self.symbols_out = nn.Linear(width, MAX_BLOCK_SYMBOLS)

        # The JSCC decoder. Its condition is two features of each symbol's reliability, and the encoder's SNR.
        channel_state_width = 2 * MAX_BLOCK_SYMBOLS + 1
        self.symbols_in = nn.Linear(MAX_BLOCK_SYMBOLS + channel_state_width + _CONTEXT_WIDTH, width)
        self.channel_gate = GatedAdaptation(channel_state_width, width)
        self.decoder = nn.ModuleList(SparseConvLayer(width) for _ in range(sizes.decoder_layers))
        self.spectrum_out = zero_init(nn.Linear(width, coefficient_count))

    def compute_spectrum(self, occupancy: Tensor) -> Tensor:
        """Compute the normalized low-frequency DCT coefficients of each block's occupancy.

        Args:
            occupancy: 1 for each occupied voxel, shape (block_count, block_size, block_size, block_size).

        Returns:
            Shape (block_count, 512).
        """
        block_size = occupancy.shape[1]
        basis = _create_dct_basis(block_size, occupancy.device)
        spectrum = _apply_separable_transform(occupancy.float(), basis.T).flatten(1)
        attenuation = (1 + self.radial_frequencies / _INPUT_SPECTRUM_CORNER) ** _INPUT_SPECTRUM_DECAY
        frequency_weights: Tensor = _INPUT_SPECTRUM_SCALE / block_size / attenuation
        # The DC coefficient is the number of occupied voxels.
        occupied_counts = spectrum[:, :1].clamp(min=1)
        return spectrum * occupied_counts.rsqrt() * frequency_weights.to(spectrum.dtype)

    def extract_features(self, spectrum: Tensor, neighborhood: BlockNeighborhood) -> Tensor:
        """Run the semantic encoder, which depends on neither SNR nor rate, on the output of `compute_spectrum`.

        Returns:
            Shape (block_count, width).
        """
        tokens = self.spectrum_in(spectrum) + self.context_in(_compute_context_features(neighborhood))
        return _apply_layers(self.semantic, tokens, neighborhood)

    def encode(
        self,
        features: Tensor,
        neighborhood: BlockNeighborhood,
        symbol_counts: Tensor,
        snr_db: Tensor,
        slice_indices: Tensor,
    ) -> Tensor:
        """Run the JSCC encoder.

        Args:
            features: From `extract_features`, shape (block_count, width).
            neighborhood: The adjacency of the blocks.
            symbol_counts: The number of symbols that each block transmits, shape (block_count,).
            snr_db: The SNR that the receiver fed back, shape (block_count,).
            slice_indices: Each block's slice, which must be less than block_count, shape (block_count,).

        Returns:
            Real symbols of shape (block_count, MAX_BLOCK_SYMBOLS), with zeros after each block's first
            `symbol_counts`. The transmitted symbols of each slice have a mean square of 1.
        """
        mask = create_symbol_mask(symbol_counts)
        condition = torch.cat([mask, normalize_snr(snr_db)], 1)
        tokens = self.plan_gate(features, condition) + self.plan_in(condition)
        tokens = _apply_layers(self.jscc, tokens, neighborhood)
        symbols = self.symbols_out(tokens).float() * mask
        return _normalize_power(symbols, mask, slice_indices)

    def decode(self, estimates: Tensor, reliability: Tensor, neighborhood: BlockNeighborhood, snr_db: Tensor) -> Tensor:
        """Run the JSCC decoder.

        Args:
            estimates: The LMMSE estimate of each symbol, or 0 if it was not transmitted, shape
                (block_count, MAX_BLOCK_SYMBOLS).
            reliability: snr / (1 + snr) of each symbol, or 0 if it was not transmitted, with the same shape.
            neighborhood: The adjacency of the blocks.
            snr_db: The SNR that was passed to `encode`, shape (block_count,).

        Returns:
            The decoded features, shape (block_count, width).
        """
        # -log(1 - reliability) equals log(1 + snr).
        log_snr_features = -(_RELIABILITY_LIMIT - reliability).log() / _LOG_SNR_FEATURE_DIVISOR
        channel_state = torch.cat([reliability, log_snr_features, normalize_snr(snr_db)], 1)
        inputs = torch.cat([_SYMBOL_INPUT_SCALE * estimates, channel_state, _compute_context_features(neighborhood)], 1)
        tokens = self.channel_gate(self.symbols_in(inputs), channel_state)
        return _apply_layers(self.decoder, tokens, neighborhood)

    def compute_logits(self, features: Tensor, block_size: int) -> Tensor:
        """Compute the occupancy logit of each voxel from the output of `decode`.

        Returns:
            Shape (block_count, block_size, block_size, block_size), in float32.
        """
        spectrum = self.spectrum_out(features)
        frequency_weights = _OUTPUT_SPECTRUM_SCALE / (1 + self.radial_frequencies) ** _OUTPUT_SPECTRUM_DECAY
        spectrum = spectrum * frequency_weights.to(spectrum.dtype)
        basis = _create_dct_basis(block_size, spectrum.device)
        return _apply_separable_transform(spectrum, basis).float() + _OUTPUT_LOGIT_BIAS
