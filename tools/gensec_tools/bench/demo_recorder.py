"""Records the demo's window as an animated GIF while a script moves its controls: `gensec bench film`."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image
from PyQt5.QtGui import QImage
from PyQt5.QtWidgets import QCheckBox, QSlider

from gensec.flowgraph.input_spec import InputSpec
from gensec.flowgraph.views import WindowView
from gensec.runs.codec_config import CodecConfig
from gensec.streaming.frame_sources import PlaybackSource
from gensec_models.clouds.frame_sequence import open_frame_sequence
from gensec_models.codecs.interface import get_modality
from gensec_tools.simulation import LoopbackConfig

# The channel's SNR is interpolated linearly between these times.
_SCRIPT_TIMES_S = (0, 2, 5, 7, 7.01, 9.5, 10.5, 13)
_SCRIPT_SNRS_DB = (10, 10, 0, 0, 10, 10, 7, 7)
_FREEZE_TIME_S = 9.0
"""From then on link adaptation is frozen, so that the last drop in SNR is unexpected."""
_SLIDER_STEPS_PER_DB = 2
_WARM_UP_FRAME_COUNT = 20
_DEMO_RATE = 16_384

_GIF_FRAME_PERIOD_S = 0.2
_GIF_WIDTH = 600
_GIF_COLOR_COUNT = 128
_PALETTE_FRAME_STRIDE = 8


class _RecordingView(WindowView):
    """The demo's window, which follows the script and takes screenshots whenever the runner polls it."""

    def __init__(self) -> None:
        super().__init__(None)
        self.screenshots: list[Image.Image] = []
        self._start_time: float | None = None

    def _apply_script_and_capture(self, elapsed_s: float) -> None:
        window: Any = self.window
        snr_db = float(np.interp(elapsed_s, _SCRIPT_TIMES_S, _SCRIPT_SNRS_DB))
        window.findChild(QSlider).setValue(round(_SLIDER_STEPS_PER_DB * snr_db))
        window.findChild(QCheckBox).setChecked(elapsed_s > _FREEZE_TIME_S)
        image = window.grab().toImage().convertToFormat(QImage.Format.Format_RGBX8888)
        pixel_bytes = image.constBits().asstring(image.sizeInBytes())
        self.screenshots.append(Image.frombytes("RGBX", (image.width(), image.height()), pixel_bytes))

    def is_closed(self) -> bool:
        """Take a screenshot if one is due, and return whether the script has ended or the user closed the window."""
        if self._start_time is None:
            if self.monitor.model.stream_counters.delivered_count <= _WARM_UP_FRAME_COUNT:
                return super().is_closed()
            self._start_time = time.monotonic()
        elapsed_s = time.monotonic() - self._start_time
        has_ended = elapsed_s >= _SCRIPT_TIMES_S[-1]
        if not has_ended and elapsed_s >= len(self.screenshots) * _GIF_FRAME_PERIOD_S:
            self._apply_script_and_capture(elapsed_s)
        return super().is_closed() or has_ended


def _write_gif(screenshots: list[Image.Image], path: Path) -> None:
    """Scale the screenshots down, and write them as a looping GIF with one shared palette."""
    size = (_GIF_WIDTH, _GIF_WIDTH * screenshots[0].height // screenshots[0].width)
    frames = [screenshot.convert("RGB").resize(size, Image.Resampling.LANCZOS) for screenshot in screenshots]
    palette_source = Image.fromarray(np.vstack([np.asarray(frame) for frame in frames[::_PALETTE_FRAME_STRIDE]]))
    palette = palette_source.quantize(_GIF_COLOR_COUNT, Image.Quantize.FASTOCTREE)
    first_frame, *other_frames = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    duration_ms = round(1000 * _GIF_FRAME_PERIOD_S)
    first_frame.save(path, save_all=True, append_images=other_frames, duration=duration_ms, loop=0, optimize=True)


def record_demo(output_path: Path) -> None:
    """Run the demo on the moving sample, and write its window as a GIF."""
    config = LoopbackConfig(snr_db=str(_SCRIPT_SNRS_DB[0]), coding=CodecConfig(spec="compare", rate=_DEMO_RATE))
    codec = config.coding.create_codec()
    sequence = open_frame_sequence(get_modality(codec), [])
    endless_input = InputSpec([], 0, PlaybackSource(sequence, sequence.fps, 0))
    view = _RecordingView()
    with TemporaryDirectory() as run_directory:
        config.run_flowgraph(codec, [], Path(run_directory), input_spec=endless_input, view=view)
    _write_gif(view.screenshots, output_path)
