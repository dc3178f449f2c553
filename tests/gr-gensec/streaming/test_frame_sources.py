"""Playback of a frame sequence."""

import time
from types import SimpleNamespace

import pytest

from gensec.streaming.frame_sources import PlaybackSource
from gensec_models.base.errors import InputError

# A source never calls its loaders, so strings can represent them.
SEQUENCE = SimpleNamespace(frame_count=3, iterate_loaders=lambda: iter("abc"))


def drain_source(source):
    loaders = []
    while not source.has_ended:
        source.poll(0)
        loader, _ = source.pop_frame()
        loaders.append(loader)
    return loaders


def test_playback_without_a_frame_rate_skips_no_frame():
    assert drain_source(PlaybackSource(SEQUENCE, repeat=2)) == list("abcabc")


def test_live_playback_skips_frames_that_are_not_taken_in_time():
    source = PlaybackSource(SEQUENCE, fps=1000)
    source.poll(0)
    time.sleep(0.01)
    assert drain_source(source) == ["c"]
    assert source.captured_frame_count == 3


@pytest.mark.parametrize("fps", [0, 1001])
def test_a_frame_rate_out_of_range_is_rejected(fps):
    with pytest.raises(InputError, match=f"fps={fps} is out of range"):
        PlaybackSource(SEQUENCE, fps=fps)
