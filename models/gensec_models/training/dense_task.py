"""The training task of the dense codec. Each of its three networks has one stage."""

from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.errors import InputError
from gensec_models.clouds.preparation import DatasetEntry, find_dataset_entries
from gensec_models.clouds.scan import as_scan
from gensec_models.clouds.scan_metrics import compare_scans
from gensec_models.codecs.hybrid import Budget, ReceivedSlice
from gensec_models.codecs.interface import Received
from gensec_models.compression.scan_header import ScanHeader
from gensec_models.dense.inference import DenseNetworks
from gensec_models.dense.model import DENSE_WEIGHTS, DenseModel
from gensec_models.dense.recipe import RECIPE_DIR, DenseMetadata, DenseRecipe
from gensec_models.dense.scan_decoder import decode_scan
from gensec_models.dense.scan_encoder import ScanEncoder
from gensec_models.fec.protection import Protection
from gensec_models.nn.samplers import Sampling
from gensec_models.training.data_loading import count_cores_per_process
from gensec_models.training.dense_batches import OctreeBatch, draw_crop_batch, draw_octree_batch, unpack_crop_batch
from gensec_models.training.dense_loss import compute_diffusion_loss, compute_geometry_loss, predict_occupancy_logits
from gensec_models.training.dense_pieces import cut_piece, make_training_pieces, read_surface_points
from gensec_models.training.optimizers import create_optimizers
from gensec_models.training.task import Phase, Task, ValidationResult, compute_fingerprint

# Validation sends one piece of each of a few files per category, with this many points per voxel face.
_MAX_VALIDATION_FILES_PER_CATEGORY = 4
_VALIDATION_POINT_DENSITY = 3
_VALIDATION_SYMBOL_COUNT = 4096
_VALIDATION_SNR_DB = 10
# The FEC is chosen for this much less than the SNR, which is the default of `HybridCodec.margin_db`.
_VALIDATION_FEC_MARGIN_DB = 3.5


def _load_training_pieces(files: list[DatasetEntry], total_piece_count: int) -> list[IntArray]:
    """Cut about `total_piece_count` pieces from the files, at least one from each, in parallel processes.

    A category's number of pieces is proportional to the square root of its number of files, so that a few scans
    still matter beside many meshes.
    """
    file_counts = Counter(file.category for file in files)
    total_weight = sum(file_count**0.5 for file_count in file_counts.values())
    piece_counts = [
        max(round(total_piece_count * file_counts[file.category] ** -0.5 / total_weight), 1) for file in files
    ]
    paths = [file.path for file in files]
    seeds = range(len(files))
    with ProcessPoolExecutor(count_cores_per_process(), get_context("fork")) as pool:
        pieces_by_file = pool.map(make_training_pieces, paths, piece_counts, seeds)
        return [piece for pieces in pieces_by_file for piece in pieces]


def _load_validation_pieces(files: list[DatasetEntry]) -> dict[str, list[FloatArray]]:
    """Cut one piece, neither augmented nor voxelized, from each of the first few files of each category."""
    rng = np.random.default_rng(0)
    pieces_by_category: dict[str, list[FloatArray]] = defaultdict(list)
    for file in files:
        pieces = pieces_by_category[file.category]
        if len(pieces) < _MAX_VALIDATION_FILES_PER_CATEGORY:
            pieces.append(cut_piece(read_surface_points(file.path), _VALIDATION_POINT_DENSITY, rng).astype(float))
    return pieces_by_category


def _measure_d1_db(networks: DenseNetworks, points: FloatArray) -> float:
    """Send a cloud over seeded AWGN, and return its D1 PSNR. The FEC-coded bytes are assumed to arrive intact."""
    budget = Budget(_VALIDATION_SYMBOL_COUNT, Protection.at(_VALIDATION_SNR_DB - _VALIDATION_FEC_MARGIN_DB))
    slices, side_info = ScanEncoder(networks, as_scan(points), _VALIDATION_SNR_DB, budget, 0).encode()
    ((fec_coded_bytes, symbols),) = slices

    snr = 10 ** (_VALIDATION_SNR_DB / 10)
    noise = np.random.default_rng(0).normal(size=len(symbols))
    estimates = (snr * symbols + snr**0.5 * noise) / (1 + snr)
    reliability = np.full(len(symbols), snr / (1 + snr))
    received_slice = ReceivedSlice(fec_coded_bytes, Received(estimates, reliability, None))

    decoded = decode_scan(networks, [received_slice], ScanHeader.from_bytes(side_info), budget, Sampling(), None)
    return compare_scans(points, decoded)["d1_db"] or 0.0


class DenseTask(Task):
    """Trains the dense codec on a directory tree of meshes and scans, with categories and splits as subdirectories.

    The stage `skeleton` trains the entropy model of the block occupancy octree, `geometry` the JSCC networks, and
    `diffusion` the denoiser that moves decoded points onto the surface.
    """

    recipe_class = DenseRecipe
    recipe_directory = RECIPE_DIR
    weights_format = DENSE_WEIGHTS

    recipe: DenseRecipe
    model: DenseModel

    def __init__(self, recipe: DenseRecipe, data_directory: Path) -> None:
        super().__init__(recipe, data_directory)
        files = find_dataset_entries(data_directory)
        training_files = [file for file in files if file.split == "train"]
        if not training_files:
            raise InputError(
                f"--data {data_directory} holds no meshes or scans to train on; put some under train/ and val/"
            )
        self._training_pieces = _load_training_pieces(training_files, recipe.pieces)
        self._validation_pieces = _load_validation_pieces([file for file in files if file.split == "val"])
        self.phases = [Phase(kind=stage.kind, step_count=stage.steps, schedule=stage) for stage in recipe.stages]
        self.data_fingerprint = compute_fingerprint(np.array([piece.sum(axis=0) for piece in self._training_pieces]))

    def get_bfloat16_modules(self) -> list[nn.Module]:
        """Return the task itself, so that the whole loss is autocast. The networks keep symbols in float32."""
        return [self]

    def begin_phase(self) -> list[torch.optim.Optimizer]:
        """Freeze all networks but the one that the stage is named after, and return its optimizers."""
        self.model.requires_grad_(False)
        trained_network = self.model.get_submodule(self.phase.kind).requires_grad_(True)
        return create_optimizers(trained_network, self.phase.schedule)

    def draw(self, count: int, rng: np.random.Generator) -> list[Tensor]:
        """Draw the octree nodes or the crops of about `count` blocks."""
        block_sizes = self.recipe.block_sides
        if self.phase.kind == "skeleton":
            return list(draw_octree_batch(self._training_pieces, block_sizes, count, rng))
        with_diffusion_targets = self.phase.kind == "diffusion"
        return draw_crop_batch(self._training_pieces, block_sizes, count, with_diffusion_targets, rng)

    def forward(self, batch: list[Tensor], rng: np.random.Generator, generator: torch.Generator) -> Tensor:
        """Compute the current stage's loss."""
        if self.phase.kind == "skeleton":
            nodes = OctreeBatch(*batch)
            child_logits = self.model.skeleton(nodes.contexts, nodes.child_occupancy)
            return functional.binary_cross_entropy_with_logits(child_logits.float(), nodes.child_occupancy)
        blocks, diffusion_targets = unpack_crop_batch(batch)
        logits = predict_occupancy_logits(self.model, blocks, generator)
        if diffusion_targets is None:
            return compute_geometry_loss(logits, blocks)
        return compute_diffusion_loss(self.model, logits, blocks, diffusion_targets, rng)

    def validate(self) -> ValidationResult:
        """Measure each category's mean D1 PSNR through the whole codec, at 4,096 real symbols and 10 dB."""
        # The inference wrapper may convert layers to bfloat16, so it gets a copy.
        networks = DenseNetworks(deepcopy(self.model), next(self.parameters()).device)
        descriptions = []
        scalars = {}
        for category, pieces in self._validation_pieces.items():
            d1_db = float(np.mean([_measure_d1_db(networks, piece) for piece in pieces]))
            descriptions.append(f"{category} D1 {d1_db:.2f} dB")
            scalars[f"d1_db/{category}"] = d1_db
        return ValidationResult(summary=", ".join(descriptions), scalars=scalars)

    def export(self, path: Path) -> None:
        """Write the weights of all three networks."""
        DENSE_WEIGHTS.save(path, self.model, DenseMetadata(recipe=self.recipe))
