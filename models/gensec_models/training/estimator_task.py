"""The training task of the learned channel estimators."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gensec_models.estimation.examples import load_examples
from gensec_models.estimation.model import EstimatorModel, ExampleBatch, complex_to_channels, make_input_images
from gensec_models.estimation.networks import make_discriminator
from gensec_models.estimation.recipe import RECIPE_DIR, EstimatorRecipe
from gensec_models.estimation.weights import ESTIMATOR_WEIGHTS, EstimatorMetadata
from gensec_models.nn.schedule import Schedule
from gensec_models.training.task import Phase, Task, ValidationResult, compute_fingerprint

_VALIDATION_BATCH_SIZE = 256
_MIRROR_PROBABILITY = 0.5

# Settings of the model's AdamW.
_WARMUP_STEP_COUNT = 50
_WEIGHT_DECAY = 0.01
_MODEL_BETAS = (0.9, 0.99)
# Settings of the critic's Adam.
_CRITIC_LEARNING_RATE = 2e-4
_CRITIC_BETAS = (0.5, 0.99)
# The critic's input has three feature maps of the observation, and the real and imaginary parts of the gains.
_CRITIC_INPUT_MAP_COUNT = 5

# Estimation errors are smooth, so they remain visible under all but the strongest noise. Raising the uniform draw to
# this power concentrates the diffusion angles near 90 degrees, which is pure noise.
_DIFFUSION_ANGLE_EXPONENT = 3


def _compute_mean_power(gains: Tensor) -> Tensor:
    """Return the mean squared magnitude (batch,) of complex values of shape (batch, rows, subcarriers)."""
    return torch.view_as_real(gains).square().sum(dim=3).mean(dim=(1, 2))


def _make_phase(kind: str, step_count: int, recipe: EstimatorRecipe) -> Phase:
    """Make a phase with a warm-up of a fixed number of steps."""
    schedule = Schedule(batch=recipe.batch, learning_rate=recipe.learning_rate, weight_decay=_WEIGHT_DECAY)
    # In a short phase this fraction exceeds the limit of `Schedule`, whose validation `model_copy` skips.
    schedule = schedule.model_copy(update={"warmup_share": _WARMUP_STEP_COUNT / step_count})
    return Phase(kind=kind, step_count=step_count, schedule=schedule)


class EstimatorTask(Task):
    """Trains a channel estimator on the examples from `gensec data --channels`.

    The phase `generator` trains the network that estimates the channel. The phase `diffusion`, if the recipe has it,
    trains a denoiser to predict that network's errors.

    Attributes:
        critic: The discriminator of the conditional GAN. A recipe with `loss: mse` does not train it.
    """

    recipe_class = EstimatorRecipe
    recipe_directory = RECIPE_DIR
    weights_format = ESTIMATOR_WEIGHTS
    weights_file_name = "estimator.safetensors"

    recipe: EstimatorRecipe
    model: EstimatorModel

    def __init__(self, recipe: EstimatorRecipe, data_directory: Path) -> None:
        super().__init__(recipe, data_directory)
        self.critic = make_discriminator(_CRITIC_INPUT_MAP_COUNT, recipe.estimator.width)
        self._training_examples = load_examples(data_directory, "train")
        self._validation_examples = load_examples(data_directory, "val")
        step_counts = {"generator": recipe.generator_steps, "diffusion": recipe.diffusion_steps}
        self.phases = [_make_phase(kind, step_count, recipe) for kind, step_count in step_counts.items() if step_count]
        self.data_fingerprint = compute_fingerprint(*self._training_examples, *self._validation_examples)

    def begin_phase(self) -> list[torch.optim.Optimizer]:
        """Return new optimizers for the model and for the critic."""
        return [
            torch.optim.AdamW(
                self.model.parameters(),
                lr=self.recipe.learning_rate,
                betas=_MODEL_BETAS,
                weight_decay=self.phase.schedule.weight_decay,
                fused=True,
            ),
            torch.optim.Adam(self.critic.parameters(), lr=_CRITIC_LEARNING_RATE, betas=_CRITIC_BETAS, fused=True),
        ]

    def draw(self, count: int, rng: np.random.Generator) -> ExampleBatch:
        """Draw `count` examples. Half of the batches are mirrored in frequency and conjugated, which keeps delays."""
        indices = rng.integers(len(self._training_examples.gains), size=count)
        arrays = (torch.from_numpy(array[indices]) for array in self._training_examples)
        matched_filter_sums, pilot_powers, noise_powers, symbol_counts, gains = arrays
        if rng.random() < _MIRROR_PROBABILITY:
            matched_filter_sums = matched_filter_sums.flip(2).conj_physical()
            pilot_powers = pilot_powers.flip(2)
            gains = gains.flip(2).conj_physical()
        return ExampleBatch(matched_filter_sums, pilot_powers, noise_powers, symbol_counts, gains)

    def forward(self, batch: list[Tensor], rng: np.random.Generator, generator: torch.Generator) -> Tensor:
        """Compute the current phase's loss."""
        examples = ExampleBatch(*batch)
        if self.phase.kind == "generator":
            return self._compute_generator_loss(examples)
        return self._compute_diffusion_loss(examples, generator)

    def _compute_generator_loss(self, batch: ExampleBatch) -> Tensor:
        """Compute the loss of the estimate, with errors divided by their expected size so that no SNR dominates."""
        estimate = self.model.generate(batch)
        normalized_errors = (estimate.gains - batch.gains) / estimate.expected_error
        if self.recipe.loss == "mse":
            return _compute_mean_power(normalized_errors).log1p().mean()
        critic_loss, adversarial_loss = self._compute_gan_losses(batch, estimate.gains)
        l1_loss = complex_to_channels(normalized_errors).abs().mean()
        return l1_loss + self.recipe.adversarial_weight * adversarial_loss + critic_loss

    def _compute_gan_losses(self, batch: ExampleBatch, estimated_gains: Tensor) -> tuple[Tensor, Tensor]:
        """Return the least-squares GAN losses of the critic and of the generator.

        Each has the other network detached, so that one backward pass through their sum trains both.
        """
        observations = make_input_images(batch)
        real_inputs = torch.cat([observations, complex_to_channels(batch.gains)], dim=1)
        fake_inputs = torch.cat([observations, complex_to_channels(estimated_gains)], dim=1)
        real_scores, fake_scores = self.critic(torch.cat([real_inputs, fake_inputs.detach()])).chunk(2)
        critic_loss = (real_scores - 1).square().mean() + fake_scores.square().mean()
        detached_parameters = {name: parameter.detach() for name, parameter in self.critic.named_parameters()}
        generator_scores = torch.func.functional_call(self.critic, detached_parameters, fake_inputs)
        return critic_loss, (generator_scores - 1).square().mean()

    def _compute_diffusion_loss(self, batch: ExampleBatch, generator: torch.Generator) -> Tensor:
        """Mix the generator's normalized error with noise at a random angle, and score the denoiser's prediction."""
        with torch.no_grad():
            estimate = self.model.generate(batch)
        errors = complex_to_channels((batch.gains - estimate.gains) / estimate.expected_error)
        uniform_values = torch.rand(len(errors), generator=generator, device=errors.device)
        angles = torch.pi / 2 * (1 - uniform_values**_DIFFUSION_ANGLE_EXPONENT)
        noise = torch.randn(errors.shape, generator=generator, device=errors.device)
        noisy_errors = angles.cos()[:, None, None, None] * errors + angles.sin()[:, None, None, None] * noise
        predicted_errors = self.model.denoise(estimate, noisy_errors, angles)
        return (predicted_errors - errors).square().mean(dim=(1, 2, 3)).log1p().mean()

    def validate(self) -> ValidationResult:
        """Measure each validation example's NMSE in dB, and average those."""
        refinement_step_count = self.recipe.estimator.refinement_steps if self.phase.kind == "diffusion" else 0
        device = next(self.parameters()).device
        nmse_values = []
        for start in range(0, len(self._validation_examples.gains), _VALIDATION_BATCH_SIZE):
            arrays = (array[start : start + _VALIDATION_BATCH_SIZE] for array in self._validation_examples)
            batch = ExampleBatch(*(torch.from_numpy(array).to(device) for array in arrays))
            estimated_gains = self.model.refine(self.model.generate(batch), refinement_step_count)
            nmse_values.append(_compute_mean_power(estimated_gains - batch.gains) / _compute_mean_power(batch.gains))
        nmse_db = float(10 * torch.cat(nmse_values).log10().mean())
        return ValidationResult(summary=f"NMSE {nmse_db:.2f} dB", scalars={"validation_nmse_db": nmse_db})

    def export(self, path: Path) -> None:
        """Write the estimator's weights, without the critic."""
        metadata = EstimatorMetadata(recipe=self.recipe, examples=len(self._training_examples.gains))
        ESTIMATOR_WEIGHTS.save(path, self.model, metadata)
