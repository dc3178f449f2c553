"""Runs the dense codec's networks on NumPy arrays.

Per-voxel and per-point stages run in chunks, so that memory grows with the number of blocks and not of voxels.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from gensec_models.base.arrays import FloatArray, IntArray, NumericArray
from gensec_models.compression.grid_cells import find_neighbor_indices
from gensec_models.compression.voxel_grid import VoxelBlocks
from gensec_models.dense.geometry.jscc_model import BlockNeighborhood
from gensec_models.dense.geometry.occupancy import create_occupancy_grids
from gensec_models.dense.geometry.surface_diffusion import OccupancyCondition, create_noise_schedule, initialize_points
from gensec_models.dense.model import DenseModel
from gensec_models.nn.device import has_bfloat16
from gensec_models.nn.layers import pad_batch
from gensec_models.nn.samplers import Sampling, run_sampler

# By device type.
_MAX_VOXELS_PER_CHUNK = {"cpu": 2**19, "cuda": 2**25}
_MAX_POINTS_PER_CHUNK = {"cpu": 2**12, "cuda": 2**21}
_DEFAULT_DIFFUSION_STEPS = 1


class DenseNetworks:
    """The networks of a DenseModel, prepared for inference.

    As in training, they compute in bfloat16 if the device supports it. Every batch is padded with empty blocks to one
    of a few sizes, because a CPU compiles a kernel for each new shape of a matrix product.

    Args:
        model: Its geometry and diffusion networks are moved to `device` and converted in place.
        device: Where those two networks run. The octree is always coded on the CPU.

    Attributes:
        octree_weights: The probability network for the octree coder.
    """

    def __init__(self, model: DenseModel, device: torch.device) -> None:
        self.octree_weights = model.skeleton.export_weights()
        self._device = device
        self._uses_bfloat16 = has_bfloat16(device)
        self._geometry = model.geometry.to(device)
        self._diffusion = model.diffusion.to(device)
        if self._uses_bfloat16:
            for module in (*self._geometry.modules(), *self._diffusion.modules()):
                if isinstance(module, nn.Linear):
                    module.bfloat16()

    def iterate_block_chunks(self, block_count: int, block_size: int) -> Iterator[slice]:
        """Yield consecutive ranges of blocks whose voxels fit in one chunk."""
        blocks_per_chunk = _MAX_VOXELS_PER_CHUNK[self._device.type] // block_size**3
        for start in range(0, block_count, blocks_per_chunk):
            yield slice(start, min(start + blocks_per_chunk, block_count))

    @torch.inference_mode()
    def encode_geometry(
        self,
        blocks: VoxelBlocks,
        transmission_order: IntArray,
        symbol_counts: IntArray,
        snr_db: FloatArray,
        slice_indices: IntArray,
    ) -> FloatArray:
        """Encode the voxels of all blocks as real symbols.

        Args:
            blocks: The voxelized scan.
            transmission_order: A permutation of the block indices. The remaining arguments and the result have one
                row for each block, in this order.
            symbol_counts: The number of symbols that the block transmits.
            snr_db: The SNR to encode the block for.
            slice_indices: The block's slice. Power is normalized in each slice.

        Returns:
            Shape (block_count, MAX_BLOCK_SYMBOLS).
        """
        neighborhood = self._create_neighborhood(blocks.coordinates[transmission_order], blocks.block_size)
        with self._enable_mixed_precision():
            spectra = self._compute_spectra(blocks)[self._convert_to_tensor(transmission_order)]
            features = self._geometry.extract_features(pad_batch(spectra), neighborhood)
            symbols = self._geometry.encode(
                features,
                neighborhood,
                self._convert_to_padded_tensor(symbol_counts),
                self._convert_to_padded_tensor(snr_db),
                self._convert_to_padded_tensor(slice_indices),
            )
        return _convert_to_array(symbols[: len(transmission_order)])

    @torch.inference_mode()
    def decode_geometry(
        self,
        block_coordinates: IntArray,
        block_size: int,
        weighted_symbols: FloatArray,
        snr: FloatArray,
        encoder_snr_db: FloatArray,
    ) -> Tensor:
        """Decode received symbols to the features from which `compute_occupancy_probabilities` works.

        Args:
            block_coordinates: Shape (block_count, 3).
            block_size: The number of voxels along the edge of a block.
            weighted_symbols: Each zero-forced symbol times its `snr`, shape (block_count, MAX_BLOCK_SYMBOLS).
            snr: The linear SNR of each symbol, or 0 if it was not transmitted, with the same shape.
            encoder_snr_db: The SNR that each block was encoded for, shape (block_count,).

        Returns:
            Shape (block_count, width), on the device.
        """
        estimates = self._convert_to_padded_tensor(weighted_symbols / (1 + snr))
        reliability = self._convert_to_padded_tensor(snr / (1 + snr))
        neighborhood = self._create_neighborhood(block_coordinates, block_size)
        padded_snr_db = self._convert_to_padded_tensor(encoder_snr_db)
        with self._enable_mixed_precision():
            features = self._geometry.decode(estimates, reliability, neighborhood, padded_snr_db)
        return features[: len(block_coordinates)]

    @torch.inference_mode()
    def compute_occupancy_probabilities(self, features: Tensor, block_size: int) -> FloatArray:
        """Return the probability that each voxel is occupied, for one chunk of the output of `decode_geometry`.

        Returns:
            Shape (len(features), block_size, block_size, block_size).
        """
        with self._enable_mixed_precision():
            logits = self._geometry.compute_logits(pad_batch(features), block_size)
        return _convert_to_array(logits[: len(features)].sigmoid_())

    @torch.inference_mode()
    def denoise_points(
        self, voxel_coordinates: IntArray, condition: OccupancyCondition, sampling: Sampling
    ) -> FloatArray:
        """Start one point in each of the given voxels, and move it onto the surface with the diffusion model.

        Args:
            voxel_coordinates: Each point's voxel within its block, shape (point_count, 3). Voxels may be repeated.
            condition: The occupancy probabilities, and each point's block.
            sampling: The sampler, its number of steps and its seed.

        Returns:
            Finite coordinates in voxels within the block, at most one voxel outside it, shape (point_count, 3).
        """
        points = initialize_points(voxel_coordinates)
        noise_schedule = create_noise_schedule(sampling.steps or _DEFAULT_DIFFUSION_STEPS)
        generator = torch.Generator().manual_seed(sampling.seed)
        points_per_chunk = _MAX_POINTS_PER_CHUNK[self._device.type]
        for start in range(0, len(points), points_per_chunk):
            chunk = slice(start, start + points_per_chunk)
            chunk_condition = OccupancyCondition(
                probabilities=condition.probabilities,
                block_indices=condition.block_indices[chunk],
                points_per_voxel=condition.points_per_voxel,
                is_voxelized=condition.is_voxelized,
            )
            denoise = partial(self._diffusion, condition=chunk_condition)
            with self._enable_mixed_precision():
                denoised = run_sampler(
                    sampling, denoise, self._convert_to_tensor(points[chunk]), noise_schedule, generator
                )
            points[chunk] = _convert_to_array(denoised)
        block_size = condition.probabilities.shape[1]
        finite_points: FloatArray = np.nan_to_num(points).clip(-1, block_size)
        return finite_points

    def _compute_spectra(self, blocks: VoxelBlocks) -> Tensor:
        """Return the DCT coefficients of every block's occupancy, shape (block_count, 512)."""
        spectra = []
        for chunk in self.iterate_block_chunks(len(blocks.coordinates), blocks.block_size):
            point_offsets = blocks.point_offsets[chunk.start : chunk.stop + 1]
            occupancy = create_occupancy_grids(point_offsets, blocks.voxel_coordinates, blocks.block_size)
            padded_spectra = self._geometry.compute_spectrum(self._convert_to_padded_tensor(occupancy))
            spectra.append(padded_spectra[: len(occupancy)])
        return torch.cat(spectra)

    def _create_neighborhood(self, block_coordinates: IntArray, block_size: int) -> BlockNeighborhood:
        """Return the adjacency of the blocks, padded with blocks that have no neighbors."""
        neighbor_indices = self._convert_to_tensor(find_neighbor_indices(block_coordinates, block_coordinates))
        neighbor_indices = pad_batch(neighbor_indices, value=-1)
        return BlockNeighborhood(
            neighbor_indices=neighbor_indices, neighbor_mask=neighbor_indices >= 0, block_size=block_size
        )

    def _enable_mixed_precision(self) -> torch.autocast:
        """Return a context manager that computes matrix products in bfloat16, if the device supports it."""
        return torch.autocast(self._device.type, torch.bfloat16, enabled=self._uses_bfloat16)

    def _convert_to_tensor(self, array: NumericArray) -> Tensor:
        """Return `array` as a tensor on the device."""
        return torch.from_numpy(array).to(self._device)

    def _convert_to_padded_tensor(self, array: NumericArray) -> Tensor:
        """Return `array` as a tensor on the device, with rows of zeros up to the padded batch size."""
        return pad_batch(self._convert_to_tensor(array))


def _convert_to_array(tensor: Tensor) -> FloatArray:
    """Return a floating-point tensor on any device as a NumPy array."""
    array: FloatArray = tensor.cpu().numpy()
    return array
