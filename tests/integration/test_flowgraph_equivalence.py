"""A loopback gives the same files as a GNU Radio flowgraph and as a plain Python loop."""

from contextlib import chdir
from pathlib import Path

import pytest

from gensec.phy.channel import ChannelSettings
from gensec.phy.impairments import IMPAIRMENT_PRESETS
from gensec.runs.codec_config import CodecConfig
from gensec.runs.records import read_report
from gensec_tools.simulation import LoopbackConfig
from support import CHAIR_PATH, HORSE_PATH

pytestmark = pytest.mark.slow

TEDDY_IMAGE_PATH = CHAIR_PATH.with_name("teddy-view-0.png")
FADING_CHANNEL = ChannelSettings(kind="tdl-a", doppler_hz=30, impairments=IMPAIRMENT_PRESETS["hackrf"])
REPEAT_COUNT = 4


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((CodecConfig(), [CHAIR_PATH, HORSE_PATH], 1, "15,-12@3,15@5"), id="points"),
        pytest.param((CodecConfig(spec="analog", rate=256), [HORSE_PATH], 2, "15,-40@2,15@3"), id="tiles"),
        pytest.param((CodecConfig(spec="ascm", rate=20_480), [TEDDY_IMAGE_PATH], 1, "20,0@1,20@2"), id="image"),
    ],
)
def loopback_runs(request, tmp_path_factory):
    """The directory of the runs `flowgraph`, `loop` and `other-seed`, and the number of objects in each round."""
    codec_config, paths, tile_count, snr_schedule = request.param
    config = LoopbackConfig(
        snr_db=snr_schedule, channel=FADING_CHANNEL, coding=codec_config, seed=4, repeat=REPEAT_COUNT
    )
    codec = codec_config.create_codec()
    sources = codec.read_sources(paths, tile_count)
    directory = tmp_path_factory.mktemp("loopbacks")
    with chdir(directory):
        config.run_flowgraph(codec, sources, Path("flowgraph"))
        config.run_without_flowgraph(codec, sources, Path("loop"))
        config.model_copy(update={"seed": 5}).run_without_flowgraph(codec, sources, Path("other-seed"))
    return directory, len(sources)


def read_all_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.*")}


def test_a_flowgraph_and_the_loop_write_identical_files_for_one_seed(loopback_runs):
    directory, _ = loopback_runs
    assert read_all_files(directory / "flowgraph") == read_all_files(directory / "loop")


def test_another_seed_gives_different_frames(loopback_runs):
    directory, _ = loopback_runs
    assert read_report(directory / "other-seed").frames != read_report(directory / "loop").frames


def test_both_delivered_and_failed_frames_are_reported(loopback_runs):
    directory, source_count = loopback_runs
    frames = read_report(directory / "loop").frames
    assert len(frames) == REPEAT_COUNT * source_count
    assert {"ok"} < {frame.status for frame in frames}
