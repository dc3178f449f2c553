import numpy as np
import pytest

from support import make_bumpy_sphere, make_colored_scan, transmit_over_awgn


@pytest.fixture(scope="session")
def georeferenced_scan():
    return make_colored_scan(make_bumpy_sphere(40, 6000) + np.array([5e5, 5e6, 100]))


@pytest.fixture(scope="session")
def transmit_item():
    """Return a function that encodes an item, adds noise 2 dB weaker than the encoder expects, and decodes it."""

    def transmit(codec, item, rate, snr_db=10):
        encoded = codec.encode(item, snr_db, rate)
        assert len(encoded.symbols) <= rate
        return codec.decode(transmit_over_awgn(encoded, snr_db + 2))

    return transmit
