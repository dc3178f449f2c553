"""The differentiable symbol-level channel that training uses."""

import numpy as np
import pytest
import torch

from gensec.phy.channel import ChannelSettings
from gensec.phy.modes import mode_for
from gensec.phy.transmitter import Frame, modulate_burst
from gensec_models.symbol_channel import draw_power_gains, transmit
from support import apply_channel, receive_bursts


@pytest.mark.slow
@pytest.mark.parametrize("snr_db", [-5, 15])
def test_error_and_reliability_match_ofdm_modem(snr_db, rng):
    symbols = rng.standard_normal((20, 1024))
    bursts = [modulate_burst([Frame(frame_symbols, None)], mode_for(snr_db)).samples for frame_symbols in symbols]
    frames = [
        burst.frames[0] for burst in receive_bursts(apply_channel(np.concatenate(bursts), snr_db, ChannelSettings()))
    ]
    modem_mse = np.mean((np.array([frame.lmmse() for frame in frames]) - symbols) ** 2)
    modem_reliability = np.mean([frame.reliability() for frame in frames])

    generator = torch.Generator().manual_seed(0)
    estimates, reliability = transmit(torch.tensor(symbols), torch.full((20,), snr_db), torch.ones(20, 1024), generator)
    assert modem_mse == pytest.approx(np.mean((estimates.numpy() - symbols) ** 2), rel=0.08)
    assert 1 - modem_reliability == pytest.approx(1 - reliability.mean().item(), rel=0.1)


@pytest.mark.parametrize("fading", ["rayleigh", "rayleigh-per-symbol"])
def test_power_gains_have_unit_mean(fading):
    power_gains = draw_power_gains(fading, 4000, 8, torch.Generator().manual_seed(0))
    assert power_gains.mean().item() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(("fading", "expected_gain_count"), [("rayleigh", 1), ("rayleigh-per-symbol", 4)])
def test_fading_draws_one_gain_per_frame_or_per_complex_symbol(fading, expected_gain_count):
    power_gains = draw_power_gains(fading, 4000, 8, torch.Generator().manual_seed(0))
    assert len(set(power_gains[0].tolist())) == expected_gain_count
