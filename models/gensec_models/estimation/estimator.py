"""The adapter through which the OFDM receiver calls a learned channel estimator."""

import numpy as np
import torch

from gensec_models.base.arrays import ComplexArray
from gensec_models.estimation.examples import make_example, make_row_weights, split_into_segments, stack_examples
from gensec_models.estimation.model import EstimatorModel, ExampleBatch


class LearnedEstimator:
    """Estimates the channel gains of a burst with an `EstimatorModel`.

    It runs on the CPU, since one burst is too small to justify the transfer to a GPU.

    Args:
        model: The networks.
        refine: Whether to apply the diffusion model, if `model` has one, after the generator.
    """

    def __init__(self, model: EstimatorModel, refine: bool = True) -> None:
        self._model = model
        self._refinement_step_count = model.architecture.refinement_steps if refine else 0

    @torch.inference_mode()
    def __call__(self, received: ComplexArray, reference_symbols: ComplexArray, noise_power: float) -> ComplexArray:
        """Estimate the channel gain of every resource element of a burst.

        Args:
            received: The demodulated resource grid, shape (ofdm_symbol_count, 48).
            reference_symbols: The transmitted values where they are known and zero elsewhere, in the same shape.
            noise_power: The noise power of one resource element.

        Returns:
            Complex gains, in the shape of `received`.
        """
        segment_slices = split_into_segments(len(received))
        examples = []
        normalizations = []
        for segment in segment_slices:
            example, normalization = make_example(received[segment], reference_symbols[segment], noise_power)
            examples.append(example)
            normalizations.append(normalization)

        batch = ExampleBatch(*map(torch.from_numpy, stack_examples(examples)))
        gain_images = self._model.refine(self._model.generate(batch), self._refinement_step_count).numpy()

        segment_gains = [
            make_row_weights(segment.stop - segment.start) @ gain_image * normalization
            for segment, gain_image, normalization in zip(segment_slices, gain_images, normalizations, strict=True)
        ]
        return np.concatenate(segment_gains)
