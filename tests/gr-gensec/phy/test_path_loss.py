import numpy as np
import pytest

from gensec.phy.path_loss import compute_umi_path_loss_db


def test_line_of_sight_loss_before_the_breakpoint():
    loss_db = compute_umi_path_loss_db(distance_m=100, carrier_hz=1e10, has_line_of_sight=True)
    assert loss_db == pytest.approx(32.4 + 42 + 20, abs=0.05)


def test_line_of_sight_loss_beyond_the_breakpoint():
    loss_db = compute_umi_path_loss_db(distance_m=1000, carrier_hz=1e9, has_line_of_sight=True)
    assert loss_db == pytest.approx(32.4 + 120 - 9.5 * np.log10(60**2 + 8.5**2), abs=0.01)


def test_loss_without_line_of_sight():
    loss_db = compute_umi_path_loss_db(distance_m=1000, carrier_hz=1e9, has_line_of_sight=False)
    assert loss_db == pytest.approx(22.4 + 105.9, abs=0.01)
