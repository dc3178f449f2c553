import numpy as np
import pytest

from gensec.phy.config import FORMAT_2
from gensec.phy.transmitter import modulate_with_layout


@pytest.fixture
def modulate_frames():
    """A function that aggregates frames into bursts, and returns the bursts' samples back to back."""

    def modulate(frames, mode, phy_config=FORMAT_2):
        groups = phy_config.share_bursts(frames, mode, 0)
        return np.concatenate([modulate_with_layout(group, layout).samples for group, layout in groups])

    return modulate
