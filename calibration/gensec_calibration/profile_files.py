"""The output files of a calibration: profile.yaml and profile.png."""

from pathlib import Path

import numpy as np
import yaml
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gensec.reporting.html_report import save_figure
from gensec_calibration.measurement import CalibrationResult
from gensec_calibration.spectra import BIN_COUNT, BIN_WIDTH_HZ, MIN_POWER
from gensec_models.base.atomic import write_atomic


def _plot_spectra(axes: Axes, result: CalibrationResult) -> None:
    frequencies_khz = (np.arange(BIN_COUNT) - BIN_COUNT // 2) * BIN_WIDTH_HZ / 1e3
    for label, spectrogram in (("tone", result.tone), ("transmitter silent", result.background)):
        levels_dbfs = 10 * np.log10(np.fft.fftshift(spectrogram.bin_powers) + MIN_POWER)
        axes.plot(frequencies_khz, levels_dbfs, label=label, linewidth=0.8)
    axes.set(xlabel="offset from the receiver's carrier (kHz)", ylabel="dBFS per bin", title="Spectrum, DC removed")


def _plot_gain_sweep(axes: Axes, result: CalibrationResult) -> None:
    gains_db = [step.tx_gain_db for step in result.gain_sweep]
    levels_dbfs = [step.level_dbfs for step in result.gain_sweep]
    linear_levels_dbfs = [step.level_dbfs + step.compression_db for step in result.gain_sweep]
    axes.plot(gains_db, levels_dbfs, "o-", label="measured")
    axes.plot(gains_db, linear_levels_dbfs, "--", label="without compression")
    compression_gain_db = result.profile.compression_tx_gain_db
    if compression_gain_db is not None:
        label = f"1 dB compression at {compression_gain_db:g} dB"
        axes.axvline(compression_gain_db, color="0.4", linestyle=":", label=label)
    axes.set(xlabel="TX gain (dB)", ylabel="received tone (dBFS)", title="Linear range")


def write_calibration_results(result: CalibrationResult, output_directory: Path) -> Path:
    """Write the profile and its plots to `output_directory`, and return the profile's path."""
    figure = Figure(figsize=(11, 4), layout="constrained")
    plot_functions = [_plot_spectra, _plot_gain_sweep] if result.gain_sweep else [_plot_spectra]
    for column, plot in enumerate(plot_functions, start=1):
        axes = figure.add_subplot(1, len(plot_functions), column)
        plot(axes, result)
        axes.grid(alpha=0.3)
        axes.legend(loc="upper left")
    save_figure(figure, output_directory / "profile.png")

    profile_path = output_directory / "profile.yaml"
    write_atomic(profile_path, yaml.safe_dump(result.profile.model_dump(), sort_keys=False).encode())
    return profile_path
