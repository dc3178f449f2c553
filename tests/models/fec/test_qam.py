"""Tests of QAM mapping and demapping."""

import numpy as np
import pytest

from gensec_models.fec.qam import SUPPORTED_BITS_PER_REAL, compute_llrs, map_bits


@pytest.fixture(params=SUPPORTED_BITS_PER_REAL)
def label_bits(request):
    """All bit patterns of one real symbol, shape (bits_per_real, 2^bits_per_real)."""
    bits_per_real = request.param
    return np.indices((2,) * bits_per_real).reshape(bits_per_real, -1)


def test_constellation_has_unit_power(label_bits):
    assert np.mean(map_bits(label_bits) ** 2) == pytest.approx(1)


def test_labels_of_adjacent_amplitudes_differ_in_one_bit(label_bits):
    labels_by_amplitude = label_bits[:, np.argsort(map_bits(label_bits))]
    assert (np.abs(np.diff(labels_by_amplitude)).sum(0) == 1).all()


def test_llrs_match_the_gaussian_likelihoods(label_bits):
    snr = 3.0
    received_symbol = 0.4
    likelihoods = np.exp(-snr * (received_symbol - map_bits(label_bits)) ** 2 / 2)
    expected = np.log((label_bits @ likelihoods) / ((1 - label_bits) @ likelihoods))
    llrs = compute_llrs(np.array([snr * received_symbol]), np.array([snr]), len(label_bits))
    assert llrs[:, 0] == pytest.approx(expected)
