"""The training task of the point codecs, which code clouds of 1,024 points."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from gensec_models.base.atomic import write_json
from gensec_models.base.limits import OBJECT_POINT_COUNT, POINT_CODEC_RATES, POINT_CODEC_TRAINING_SNRS_DB
from gensec_models.clouds.dataset import DatasetSplit, load_split
from gensec_models.nn.distances import gather_points
from gensec_models.nn.samplers import Sampling
from gensec_models.pointcodec.grouping import compute_kd_order
from gensec_models.pointcodec.model import PointModel
from gensec_models.pointcodec.recipe import RECIPE_DIR, PointRecipe, Stage
from gensec_models.pointcodec.weights import POINT_WEIGHTS, PointMetadata, QualityTable
from gensec_models.training import pooled_stages
from gensec_models.training.augmentation import CloudBatch, draw_cloud_batch
from gensec_models.training.optimizers import create_optimizers
from gensec_models.training.point_channels import MeasuredTrainingChannel, TrainingChannel, transmit_over_random_fading
from gensec_models.training.point_validation import AwgnCondition, measure_chamfer_distances
from gensec_models.training.task import Phase, Task, ValidationResult, compute_fingerprint
from gensec_models.training.token_loss import compute_token_loss

# Validated at every checkpoint, and for each category at the end.
_VALIDATION_CONDITIONS = (
    AwgnCondition(rate=32, snr_db=10),
    AwgnCondition(rate=256, snr_db=10),
    AwgnCondition(rate=1024, snr_db=-10),
    AwgnCondition(rate=1024, snr_db=0),
    AwgnCondition(rate=1024, snr_db=10),
    AwgnCondition(rate=1024, snr_db=20),
)
_NO_CHANNEL = AwgnCondition(rate=0, snr_db=0)
# The entries of the quality table in the weights file.
_QUALITY_TABLE_CONDITIONS = [
    AwgnCondition(rate=rate, snr_db=snr_db) for rate in POINT_CODEC_RATES for snr_db in POINT_CODEC_TRAINING_SNRS_DB
]
_QUALITY_TABLE_DECIMALS = 6
_MAX_VALIDATION_CLOUD_COUNT = 256
# Clouds drawn at a time for the principal components, which bounds the memory.
_BASIS_BATCH_SIZE = 1000
# A measured channel's gains are rounded before hashing, so that rounding errors do not change the fingerprint.
_CHANNEL_FINGERPRINT_DECIMALS = 3


def _subsample_split(split: DatasetSplit, max_cloud_count: int) -> DatasetSplit:
    """Return at most `max_cloud_count` evenly spaced clouds of the split, with their keypoints."""
    stride = math.ceil(len(split.clouds) / max_cloud_count)
    keypoints = None if split.keypoints is None else split.keypoints[::stride]
    return DatasetSplit(split.clouds[::stride], keypoints)


class PointTask(Task):
    """Trains a point codec on a dataset from `gensec data`. Each stage of the recipe is one phase."""

    recipe_class = PointRecipe
    recipe_directory = RECIPE_DIR
    weights_format = POINT_WEIGHTS

    recipe: PointRecipe
    model: PointModel

    def __init__(self, recipe: PointRecipe, data_directory: Path) -> None:
        super().__init__(recipe, data_directory)
        self._training_split = load_split(data_directory, "train")
        self._validation_split = load_split(data_directory, "val")
        self._validation_subset = _subsample_split(self._validation_split, _MAX_VALIDATION_CLOUD_COUNT)
        self._channel: TrainingChannel = transmit_over_random_fading
        cloud_count = len(self._training_split.clouds)
        self.phases = [
            Phase(kind=stage.kind, step_count=stage.get_step_count(cloud_count), schedule=stage)
            for stage in recipe.stages
        ]
        self.data_fingerprint = compute_fingerprint(
            self._training_split.clouds,
            self._training_split.keypoints,
            self._validation_split.clouds,
            self._validation_split.keypoints,
        )

    def use_measured_channel(self, path: Path) -> None:
        """Train through the measured channel in `path`, and add it to the data fingerprint."""
        channel = MeasuredTrainingChannel(path)
        self._channel = channel
        rounded_gains = channel.power_gains.numpy().round(_CHANNEL_FINGERPRINT_DECIMALS)
        self.data_fingerprint += " " + compute_fingerprint(rounded_gains)

    @property
    def _stage(self) -> Stage:
        """The recipe's stage that the current phase runs."""
        assert isinstance(self.phase.schedule, Stage)
        return self.phase.schedule

    def initialize_from_data(self, rng: np.random.Generator) -> None:
        """Fit a token model's linear basis to the principal components of augmented training clouds."""
        if self.recipe.architecture.latent != "tokens":
            return
        cloud_count = self.recipe.basis_objects
        second_moment = torch.zeros(3 * OBJECT_POINT_COUNT, 3 * OBJECT_POINT_COUNT)
        for start in range(0, cloud_count, _BASIS_BATCH_SIZE):
            points = self.draw(min(_BASIS_BATCH_SIZE, cloud_count - start), rng).points
            vectors = gather_points(points, compute_kd_order(points)).flatten(1)
            second_moment.addmm_(vectors.T, vectors, alpha=1 / cloud_count)
        self.model.basis.fit(second_moment)

    def begin_phase(self) -> list[torch.optim.Optimizer]:
        """Freeze all modules that the stage does not train, and return the optimizers of the others."""
        stage = self._stage
        self.model.requires_grad_(False)
        pooled_stages.set_gates_pruned(self.model, is_pruned=stage.kind != "jscc_base")
        if stage.kind == "joint":
            trained_modules = nn.ModuleList([self.model])
        else:
            trained_modules = nn.ModuleList(pooled_stages.get_trained_modules(self.model, stage))
        trained_modules.requires_grad_(True)
        return create_optimizers(trained_modules, stage)

    def draw(self, count: int, rng: np.random.Generator) -> CloudBatch:
        """Draw `count` augmented training clouds."""
        return draw_cloud_batch(self._training_split, count, self.recipe.augmentation, rng)

    def forward(self, batch: list[Tensor], rng: np.random.Generator, generator: torch.Generator) -> Tensor:
        """Compute the current stage's loss."""
        compute_loss = compute_token_loss if self.phase.kind == "joint" else pooled_stages.compute_pooled_loss
        return compute_loss(self.model, CloudBatch(*batch), self._stage, self._channel, rng, generator)

    def end_phase(self) -> None:
        """Copy a pooled model's pretrained denoiser to its rectified one, if the stage has changed it."""
        if self.phase.kind in pooled_stages.PRETRAINING_STAGE_KINDS:
            pooled_stages.reset_rectified_denoiser(self.model)

    def validate(self) -> ValidationResult:
        """Measure the mean Chamfer distance at a few rates and SNRs, or without a channel while JSCC is untrained."""
        is_pretraining = self.phase.kind in pooled_stages.PRETRAINING_STAGE_KINDS
        conditions = (_NO_CHANNEL,) if is_pretraining else _VALIDATION_CONDITIONS
        sampling = Sampling("rectified" if self.phase.kind == "rectify" else "ddim")
        mean_distances = measure_chamfer_distances(self.model, self._validation_subset, conditions, sampling).mean(
            axis=1
        )
        self.export_time_ratio = self._count_export_passes() / len(conditions)

        descriptions = []
        scalars = {}
        for (rate, snr_db), distance in zip(conditions, mean_distances, strict=True):
            channel_description = f"at ({rate}, {snr_db:g} dB)" if rate else "without a channel"
            descriptions.append(f"{1e3 * distance:.2f} {channel_description}")
            scalars[f"validation_cd/rate_{rate}_at_{snr_db:g}_dB"] = distance
        return ValidationResult(summary=f"CD e-3 {', '.join(descriptions)}", scalars=scalars)

    def _count_export_passes(self) -> float:
        """Return the work of `export`, in passes over the validation subset under one condition."""
        categorized_cloud_count = len(self._validation_split.categories or ())
        category_passes = categorized_cloud_count * len(_VALIDATION_CONDITIONS) / len(self._validation_subset.clouds)
        return len(_QUALITY_TABLE_CONDITIONS) + category_passes

    def export(self, path: Path) -> None:
        """Write the weights, with the table of validation Chamfer distance by rate and SNR that `--rate auto` uses.

        If the dataset has categories, also write `categories.json` beside the weights.
        """
        pooled_stages.set_gates_pruned(self.model, is_pruned=True)
        mean_distances = measure_chamfer_distances(self.model, self._validation_subset, _QUALITY_TABLE_CONDITIONS).mean(
            axis=1
        )
        table = mean_distances.reshape(len(POINT_CODEC_RATES), -1).round(_QUALITY_TABLE_DECIMALS)
        quality = QualityTable(rates=POINT_CODEC_RATES, snrs_db=POINT_CODEC_TRAINING_SNRS_DB, cd=table.tolist())
        POINT_WEIGHTS.save(path, self.model, PointMetadata(recipe=self.recipe, quality=quality))
        if self._validation_split.categories:
            self._write_category_metrics(path.with_name("categories.json"))

    def _write_category_metrics(self, path: Path) -> None:
        """Write each category's mean Chamfer distance over the whole validation split."""
        distances = measure_chamfer_distances(self.model, self._validation_split, _VALIDATION_CONDITIONS)
        categories = np.array(self._validation_split.categories)
        metrics_by_category = {}
        for category in np.unique(categories).tolist():
            is_member = categories == category
            metrics_by_category[category] = {
                "objects": int(is_member.sum()),
                "cd": distances[:, is_member].mean(axis=1).tolist(),
            }
        write_json(path, {"split": "val", "links": _VALIDATION_CONDITIONS, "categories": metrics_by_category})
