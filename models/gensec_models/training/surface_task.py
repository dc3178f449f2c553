"""The training task of surface models, which add networks to a frozen point codec."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from gensec_models.base.errors import InputError
from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.clouds.dataset import load_split
from gensec_models.nn.distances import compute_chamfer_distance
from gensec_models.nn.samplers import Sampling, limit_gradient_to_level, sample_ddim
from gensec_models.pointcodec.model import PointModel
from gensec_models.pointcodec.rotation import AXIS_PERMUTATIONS
from gensec_models.pointcodec.surface.decoder import DisplacementHead, sample_initial_points
from gensec_models.pointcodec.surface.loss import compute_receiver_loss, compute_surface_loss, compute_thickness_loss
from gensec_models.pointcodec.surface.model import SURFACE_WEIGHTS, SurfaceMetadata, SurfaceModel
from gensec_models.pointcodec.surface.recipe import SURFACE_RECIPE_DIR, SurfaceRecipe, SurfaceStage
from gensec_models.pointcodec.surface.symbol_fitter import MAX_FITTED_POINTS
from gensec_models.pointcodec.symbols import make_rate_mask
from gensec_models.pointcodec.weights import load_weights
from gensec_models.symbol_channel import transmit
from gensec_models.training.augmentation import CloudBatch, draw_cloud_batch, normalize_to_unit_rms
from gensec_models.training.optimizers import create_optimizers
from gensec_models.training.point_channels import draw_link_conditions, transmit_over_random_fading
from gensec_models.training.point_validation import AwgnCondition
from gensec_models.training.task import Phase, Task, ValidationResult, compute_fingerprint
from gensec_models.training.token_loss import CHAMFER_FLOOR

_VALIDATION_CONDITIONS = (
    AwgnCondition(rate=1024, snr_db=-10),
    AwgnCondition(rate=256, snr_db=10),
    AwgnCondition(rate=1024, snr_db=10),
    AwgnCondition(rate=1024, snr_db=20),
)
_MAX_VALIDATION_CLOUD_COUNT = 44

# The `turns` stage compares this many of the 48 signed axis permutations per cloud.
_TRIED_PERMUTATION_COUNT = 4
# It trains on poor links, where the orientation matters most.
_ORIENTATION_RATES = (128, 256, 512, 1024)
_ORIENTATION_SNR_RANGE_DB = (-10, 10)
_ORIENTATION_LOSS_WEIGHT = 10

# Each batch draws the number of points that the symbol fitter gets from these. Some files have only 1,024.
_FITTER_POINT_COUNTS = (OBJECT_POINT_COUNT, 2 * OBJECT_POINT_COUNT, MAX_FITTED_POINTS, MAX_FITTED_POINTS)

# The `diffusion` stage decodes `stage.points` times 2 to a power in this range, in up to so many sampler steps.
_POINT_COUNT_OCTAVE_RANGE = (-1.5, 0.3)
_MAX_SAMPLER_STEP_COUNT = 4
# Random points of each cloud on which the Chamfer distance is estimated.
_LOSS_POINT_COUNT = 4 * OBJECT_POINT_COUNT


class SurfaceTask(Task):
    """Trains a surface model on a dataset from `gensec data`. More points per cloud give a better model.

    The stage `turns` trains the orientation network, `patches` the symbol fitter and the decoder's patches, and
    `diffusion` the decoder's denoiser.

    Attributes:
        base_model: The frozen point codec that the recipe's `base` names.
    """

    recipe_class = SurfaceRecipe
    recipe_directory = SURFACE_RECIPE_DIR
    weights_format = SURFACE_WEIGHTS
    weights_file_name = "surface.safetensors"

    recipe: SurfaceRecipe
    model: SurfaceModel

    def __init__(self, recipe: SurfaceRecipe, data_directory: Path) -> None:
        super().__init__(recipe, data_directory)
        base_weights = load_weights(recipe.base)
        base_sizes = base_weights.model.sizes
        if base_sizes.tokens != recipe.architecture.tokens or base_sizes.width != recipe.architecture.base_width:
            raise InputError(
                f"base model {recipe.base} has tokens={base_sizes.tokens} and width={base_sizes.width}, but recipe "
                f"{recipe.name} has tokens={recipe.architecture.tokens} and "
                f"base_width={recipe.architecture.base_width}; set these to the base model's values"
            )
        self.base_model: PointModel = base_weights.model.requires_grad_(False)
        self._base_sha256 = base_weights.sha256

        self._training_split = load_split(data_directory, "train")
        validation_clouds = load_split(data_directory, "val").clouds
        stride = math.ceil(len(validation_clouds) / _MAX_VALIDATION_CLOUD_COUNT)
        self._validation_points = torch.from_numpy(validation_clouds[::stride])
        self.phases = [Phase(kind=stage.kind, step_count=stage.steps, schedule=stage) for stage in recipe.stages]
        cloud_fingerprint = compute_fingerprint(self._training_split.clouds, validation_clouds)
        self.data_fingerprint = f"{cloud_fingerprint} {base_weights.sha256}"

    def get_bfloat16_modules(self) -> list[nn.Module]:
        """Return the transformer layers and the layers of the displacement heads."""
        head_layers = [module.layers for module in self.modules() if isinstance(module, DisplacementHead)]
        return [*super().get_bfloat16_modules(), *head_layers]

    def begin_phase(self) -> list[torch.optim.Optimizer]:
        """Freeze all modules that the stage does not train, and return the optimizers."""
        if self.phase.kind == "patches":
            self.model.requires_grad_(True)
            self.model.orienter.requires_grad_(False)
            self.model.decoder.denoiser.requires_grad_(False)
            return create_optimizers(self.model, self.phase.schedule)
        trained_module = self.model.orienter if self.phase.kind == "turns" else self.model.decoder.denoiser
        self.model.requires_grad_(False)
        trained_module.requires_grad_(True)
        return create_optimizers(trained_module, self.phase.schedule)

    def draw(self, count: int, rng: np.random.Generator) -> CloudBatch:
        """Draw `count` augmented clouds, with 1,024 points for the `turns` stage and otherwise with all."""
        point_count = OBJECT_POINT_COUNT if self.phase.kind == "turns" else self._training_split.clouds.shape[1]
        return draw_cloud_batch(self._training_split, count, self.recipe.augmentation, rng, point_count)

    def forward(self, batch: list[Tensor], rng: np.random.Generator, generator: torch.Generator) -> Tensor:
        """Compute the current stage's loss."""
        clouds = CloudBatch(*batch)
        stage = self.phase.schedule
        assert isinstance(stage, SurfaceStage)
        if stage.kind == "turns":
            return self._compute_orientation_loss(clouds.points, rng, generator)
        feature = self._transmit_over_random_link(clouds, rng, generator)
        if stage.kind == "patches":
            losses = compute_receiver_loss(
                self.base_model, self.model.decoder, feature, clouds.points, stage.points, generator
            )
            return losses.mean()
        return self._compute_diffusion_loss(feature, clouds.points, stage, rng, generator)

    def _compute_orientation_loss(self, points: Tensor, rng: np.random.Generator, generator: torch.Generator) -> Tensor:
        """Send each cloud in a few orientations with the same noise, and score the predicted log Chamfer distances.

        The loss is the variance of the prediction error over a cloud's orientations, so only their differences count.
        """
        cloud_count = len(points)
        permutation_indices = np.argsort(rng.random((cloud_count, len(AXIS_PERMUTATIONS))))[
            :, :_TRIED_PERMUTATION_COUNT
        ]
        rotated_points = (points[:, None] @ points.new_tensor(AXIS_PERMUTATIONS[permutation_indices])).flatten(0, 1)

        rate = points.new_tensor(rng.choice(_ORIENTATION_RATES, cloud_count))
        snr_db = points.new_tensor(rng.uniform(*_ORIENTATION_SNR_RANGE_DB, cloud_count))
        power_gains = make_rate_mask(rate).float()
        # The equalized channel is linear, so sending zeros gives the noise that all orientations share.
        noise, reliability = transmit(torch.zeros_like(power_gains), snr_db, power_gains, generator)
        rate = rate.repeat_interleave(_TRIED_PERMUTATION_COUNT, dim=0)
        snr_db = snr_db.repeat_interleave(_TRIED_PERMUTATION_COUNT, dim=0)
        noise = noise.repeat_interleave(_TRIED_PERMUTATION_COUNT, dim=0)
        reliability = reliability.repeat_interleave(_TRIED_PERMUTATION_COUNT, dim=0)

        symbols = self.base_model.encode(self.base_model.semantic_encoder(rotated_points), snr_db, rate)
        feature = self.base_model.decode(reliability * symbols + noise, reliability, rate)
        coarse_points, _ = self.base_model.estimate_point_groups(feature)
        chamfer_distances, _ = compute_chamfer_distance(rotated_points, coarse_points.flatten(1, 2))
        log_distances = (chamfer_distances + CHAMFER_FLOOR).log()

        all_predictions: Tensor = self.model.orienter(points)
        predictions = all_predictions.gather(1, torch.from_numpy(permutation_indices).to(points.device))
        return _ORIENTATION_LOSS_WEIGHT * (predictions - log_distances.view_as(predictions)).var(dim=1).mean()

    def _transmit_over_random_link(
        self, clouds: CloudBatch, rng: np.random.Generator, generator: torch.Generator
    ) -> Tensor:
        """Encode the clouds, fit the symbols to their surfaces, and return the features received over random links."""
        points = clouds.points
        link = draw_link_conditions(len(points), rng, points.device)
        # In use, the points after the first 1,024 are random ones, so their farthest-point order is shuffled here.
        extra_point_indices = OBJECT_POINT_COUNT + rng.permutation(points.shape[1] - OBJECT_POINT_COUNT)
        point_indices = np.concatenate([np.arange(OBJECT_POINT_COUNT), extra_point_indices])
        fitter_points = points[:, point_indices[: rng.choice(_FITTER_POINT_COUNTS)]]

        feature = self.base_model.semantic_encoder(points[:, :OBJECT_POINT_COUNT], clouds.keypoint_indices)
        symbols = self.base_model.encode(feature, link.feedback_snr_db, link.rate)
        symbols = self.model.fitter(self.base_model, symbols, fitter_points, link.feedback_snr_db, link.rate)
        estimates, reliability = transmit_over_random_fading(symbols, link.snr_db, link.rate, rng, generator)
        return self.base_model.decode(estimates, reliability, link.rate)

    def _compute_diffusion_loss(
        self,
        feature: Tensor,
        surface_points: Tensor,
        stage: SurfaceStage,
        rng: np.random.Generator,
        generator: torch.Generator,
    ) -> Tensor:
        """Decode a random number of points in a random number of steps, and score their distance and thickness."""
        decoder = self.model.decoder
        patches = decoder.predict_patches(*self.base_model.estimate_point_groups(feature))
        point_count = max(int(stage.points * 2 ** rng.uniform(*_POINT_COUNT_OCTAVE_RANGE)), OBJECT_POINT_COUNT)
        noise_levels = decoder.make_schedule(int(rng.integers(1, _MAX_SAMPLER_STEP_COUNT + 1)))
        # Only the last step gets a gradient, so half of the batches stop after a random step.
        random_step_count = rng.integers(len(noise_levels)) + 1
        noise_levels = noise_levels[: rng.choice([len(noise_levels), random_step_count])]

        denoise = limit_gradient_to_level(decoder.make_surface_denoiser(patches, point_count), noise_levels[-1])
        decoded_points = sample_ddim(denoise, sample_initial_points(patches, point_count, generator), noise_levels)
        distance_losses = compute_surface_loss(surface_points, decoded_points, _LOSS_POINT_COUNT, generator)
        return (distance_losses + stage.thinness_weight * compute_thickness_loss(decoded_points, patches)).mean()

    def validate(self) -> ValidationResult:
        """Measure the Chamfer distance of the decoded surface, and that of the base model's 1,024 points.

        The reference has only as many points as the dataset stores, so the surface's distance is slightly too high.
        """
        points = self._validation_points.to(next(self.parameters()).device)
        points = normalize_to_unit_rms(points, reference=points[:, :OBJECT_POINT_COUNT])
        feature = self.base_model.semantic_encoder(points[:, :OBJECT_POINT_COUNT])
        descriptions = []
        scalars = {}
        for condition in _VALIDATION_CONDITIONS:
            surface_distance, base_distance = self._measure_chamfer_distances(points, feature, condition)
            rate, snr_db = condition
            descriptions.append(f"{1e3 * surface_distance:.3f} ({1e3 * base_distance:.2f}) at ({rate}, {snr_db:g} dB)")
            scalars[f"validation_surface_cd/rate_{rate}_at_{snr_db:g}_dB"] = surface_distance
        return ValidationResult(summary=f"surface CD (and CD) e-3 {', '.join(descriptions)}", scalars=scalars)

    def _measure_chamfer_distances(
        self, points: Tensor, feature: Tensor, condition: AwgnCondition
    ) -> tuple[float, float]:
        """Return the mean unit-ball Chamfer distances of the surface decoder and of the base decoder, over AWGN."""
        rate = points.new_full((len(points),), condition.rate)
        snr_db = points.new_full((len(points),), condition.snr_db)
        symbols = self.base_model.encode(feature, snr_db, rate)
        symbols = self.model.fitter(self.base_model, symbols, points, snr_db, rate)
        generator = torch.Generator().manual_seed(0)
        estimates, reliability = transmit(symbols, snr_db, make_rate_mask(rate).float(), generator)
        received_feature = self.base_model.decode(estimates, reliability, rate)

        coarse_points, tokens = self.base_model.estimate_point_groups(received_feature)
        surface_points = self.model.decoder(coarse_points, tokens, Sampling(points=points.shape[1]), generator)
        base_points = self.base_model.diffusion_decoder(received_feature, Sampling(), generator)
        surface_distances, _ = compute_chamfer_distance(points, surface_points)
        base_distances, _ = compute_chamfer_distance(points[:, :OBJECT_POINT_COUNT], base_points)
        squared_radii = points.square().sum(dim=2).amax(dim=1)
        return (surface_distances / squared_radii).mean().item(), (base_distances / squared_radii).mean().item()

    def export(self, path: Path) -> None:
        """Write the surface model's weights, with the hash of its base model."""
        SURFACE_WEIGHTS.save(path, self.model, SurfaceMetadata(recipe=self.recipe, base_sha256=self._base_sha256))
