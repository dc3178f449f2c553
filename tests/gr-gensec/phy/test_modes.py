from itertools import pairwise

from gensec.phy.modes import MODES


def test_modes_for_lower_snr_have_longer_chirps():
    for mode, next_mode in pairwise(MODES):
        assert next_mode.min_snr_db < mode.min_snr_db
        assert next_mode.chirp_samples > mode.chirp_samples
