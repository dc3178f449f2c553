from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import Tensor

from gensec_models.imagecodec.model import ImageModel
from gensec_models.imagecodec.power import PowerAllocation, PowerScales
from gensec_models.imagecodec.weights import IMAGE_WEIGHTS

BATCH_SIZE = 2


class AllocationCase(NamedTuple):
    feature_mask: Tensor
    amplitudes: Tensor
    allocation: PowerAllocation
    scales: PowerScales
    symbols: Tensor


@pytest.fixture(scope="module", params=[(1, 1), (5, 7), (2, 70)], ids=["one_block", "small", "several_dct_segments"])
def case(request):
    """Allocate power to random amplitudes, for random mask levels with many empty blocks."""
    model: ImageModel = IMAGE_WEIGHTS.load("ascm").model.requires_grad_(False)
    generator = torch.Generator().manual_seed(0)
    levels = torch.randint(-3, 10, (BATCH_SIZE, *request.param), generator=generator).clamp(min=0)
    levels[:, 0, 0] = 4
    feature_mask = model.get_feature_mask(levels)
    amplitudes = torch.randn(feature_mask.shape, generator=generator) * feature_mask

    allocation = PowerAllocation(model, levels)
    coefficients = allocation.apply_color_dct(amplitudes)
    snr_db = torch.full((BATCH_SIZE,), 25.0)
    scales = allocation.compute_scales(coefficients, allocation.compute_group_stds(coefficients), snr_db)
    symbols = allocation.to_symbols(coefficients, scales)
    return AllocationCase(
        feature_mask=feature_mask, amplitudes=amplitudes, allocation=allocation, scales=scales, symbols=symbols
    )


def test_each_selected_feature_gets_one_symbol(case: AllocationCase):
    assert case.allocation.symbol_mask.sum() == case.feature_mask.sum()


def test_symbols_have_unit_power(case: AllocationCase):
    first_image_symbols = case.symbols[0][case.allocation.symbol_mask[0]]
    assert first_image_symbols.square().mean() == pytest.approx(1, abs=1e-3)


def test_equalization_recovers_the_amplitudes_from_noise_free_symbols(case: AllocationCase):
    reliability = case.allocation.symbol_mask.float()
    equalized = case.allocation.equalize(case.symbols, reliability, case.scales)
    np.testing.assert_allclose(equalized.amplitudes, case.amplitudes, atol=0.03)
