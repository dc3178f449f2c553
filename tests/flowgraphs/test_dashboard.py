"""The Dashboard block and dashboard.grc, checked through screenshots."""

import os
import sys
from pathlib import Path

import numpy as np
from matplotlib.image import imread

from support import get_frame_field, run_process

DRIVER_DIRECTORY = Path(__file__).parent / "drivers"
RED = 0
GREEN = 1
BLUE = 2


def take_screenshot(driver_name):
    """Run a driver program without a display, and return its screenshot with values from 0 to 1."""
    environment = {**os.environ, "QT_QPA_PLATFORM": "offscreen", "HOME": "."}
    run_process(sys.executable, DRIVER_DIRECTORY / driver_name, env=environment)
    return imread("dashboard.png")


def count_pixels(image, stronger, weaker, margin):
    """Count the pixels in which the color channel `stronger` exceeds `weaker` by more than `margin`."""
    return (image[..., stronger] > image[..., weaker] + margin).sum()


def test_the_dashboard_flowgraph_follows_its_controls(copy_compiled_flowgraph):
    copy_compiled_flowgraph("dashboard")
    screenshot = take_screenshot("dashboard_controls.py")
    # The sent cloud is blue, and the received one is orange.
    assert count_pixels(screenshot, BLUE, RED, margin=0.3) > 2000
    assert count_pixels(screenshot, RED, BLUE, margin=0.3) > 2000
    (run_directory,) = Path("runs").iterdir()
    assert 64 in get_frame_field(run_directory, "rate")
    assert sorted(path.name for path in run_directory.iterdir()) == ["report.html", "report.json"]


def test_scans_are_shown_in_their_colors():
    screenshot = take_screenshot("dashboard_scan.py")
    sent_panel, received_panel = np.hsplit(screenshot[40:280, :670], 2)
    assert count_pixels(sent_panel, RED, GREEN, margin=0.1) > 3000
    assert count_pixels(received_panel, GREEN, BLUE, margin=0.4) > 3000
