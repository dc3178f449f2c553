"""The tables of `gensec bench modem`."""

from dataclasses import dataclass, replace
from itertools import product
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gensec.link.air import run_link
from gensec.link.burst_trials import SAMPLE_RUN_ID, make_random_payload
from gensec.link.control import LockstepControl
from gensec.link.framer import Framer
from gensec.link.link_adaptation import select_tx_parameters
from gensec.link.listener import Listener
from gensec.link.sender import Sender, in_rounds
from gensec.phy.channel import ChannelSettings
from gensec.phy.config import FORMAT_2, PhyConfig
from gensec.phy.impairments import IMPAIRMENT_PRESETS, Impairments
from gensec.phy.modes import MODES, Mode
from gensec.phy.numerology import BURST_RMS, DEFAULT_SAMPLE_RATE_HZ
from gensec.runs.ledger import Entry, Ledger
from gensec.terminal import print_info, print_table
from gensec_models.base.arrays import ComplexArray
from gensec_models.codecs.registry import create_codec
from gensec_tools.bench import interference, modem_speed, sample_streams
from gensec_tools.bench.interference import SampleTransform, StressScenario, StressSimulator
from gensec_tools.bench.modem_links import measure_link


class StressCase(NamedTuple):
    """One row of the table of stress scenarios."""

    label: str
    snr_db: float
    channel: ChannelSettings
    scenario: StressScenario


_AWGN = ChannelSettings()
_NO_STRESS = StressScenario()
_PEAK_LIMITED = PhyConfig(power="peak")
_CHANNELS_AND_SNRS_DB = (
    ("AWGN", _AWGN, range(20, -21, -5)),
    ("TDL-A", ChannelSettings(kind="tdl-a", doppler_hz=50), range(20, -1, -5)),
    ("Rayleigh", ChannelSettings(kind="rayleigh", doppler_hz=10), range(20, -1, -10)),
)
_STRONG_TONE = StressScenario(interferer=interference.generate_tone, interferer_level_db=10)
_LARGE_CARRIER_OFFSET = ChannelSettings(impairments=Impairments(carrier_offset_hz=240e3))
_LATE_ECHO = StressScenario(interference.make_two_path_channel(delay_samples=7, level_db=-3))
STRESS_SCENARIOS = (
    StressCase("none", 10, _AWGN, _NO_STRESS),
    StressCase("a tone 10 dB over the signal", 10, _AWGN, _STRONG_TONE),
    StressCase("a carrier offset of 240 kHz", 10, _LARGE_CARRIER_OFFSET, _NO_STRESS),
    StressCase("a mirrored spectrum", 10, _AWGN, StressScenario(mirrored=True)),
    StressCase("an echo of -3 dB at 3.5 us", 30, _AWGN, _LATE_ECHO),
    StressCase("Rayleigh fading at 1,000 Hz", 20, ChannelSettings(kind="rayleigh", doppler_hz=1000), _NO_STRESS),
)
_TYPICAL_SEQUENCE = 100
"""The header's length grows with the sequence number, so airtime is measured at this one."""
_SEED_OFFSET = 100
"""Keeps the seed of each row, which includes its SNR, from being negative."""
_SPECTRUM_BURST_COUNT = 50
_MEASURED_SNR_DB = 10
_INTERFERER_LEVELS_DB = (-5, 5)


@dataclass(frozen=True)
class ModemBenchmarkSettings:
    """The options of `gensec bench modem`.

    Attributes:
        burst_count: The bursts for each row. Slower benchmarks send a fifth or a tenth as many.
        rate: The real symbols in each burst.
        noise_duration_s: How much noise is searched for false alarms.
        capture_path: A further capture to search, as unsigned 8-bit I and Q values.
        measurement_directory: Holds measured channels, amplifiers, and captures of other signals.
        seed: Seeds the payloads and the channels.
    """

    burst_count: int
    rate: int
    noise_duration_s: float
    capture_path: Path | None
    measurement_directory: Path | None
    seed: int


def compute_samples_per_frame(frame_count: int, rate: int, mode: Mode, phy_config: PhyConfig) -> int:
    """Return the airtime of each of `frame_count` objects near the origin that share a burst, with a radio's header."""
    payloads = [
        make_random_payload(_TYPICAL_SEQUENCE + index, rate, mode, np.random.default_rng(index))
        for index in range(frame_count)
    ]
    framer = Framer(phy_config, gap_samples=0, run_id=SAMPLE_RUN_ID)
    return sum(frame.airtime_samples or 0 for frame in framer.compute_airtime(payloads)) // frame_count


def print_airtime_table(settings: ModemBenchmarkSettings) -> None:
    """Print the samples that an object takes in each burst mode, and the payload's fraction of a long burst."""
    rows = []
    for mode in MODES:
        sample_counts = [
            compute_samples_per_frame(frame_count, rate, mode, FORMAT_2)
            for frame_count, rate in ((1, 256), (32, 256), (1, 1024))
        ]
        long_payload = make_random_payload(_TYPICAL_SEQUENCE, 100_000, mode, np.random.default_rng(0))
        ((_, long_layout),) = Framer(FORMAT_2, run_id=SAMPLE_RUN_ID).modulate_slot([long_payload], 0).bursts
        rows.append([*mode[:2], *sample_counts, f"{long_layout.payload_fraction:.1%}"])
    print_info("Samples for each object, with a pose near the origin and the header of a radio")
    print_table(["mode", "from dB", "1 x 256", "32 x 256", "1 x 1024", "payload fraction at 100,000"], rows)


def print_link_table(settings: ModemBenchmarkSettings) -> None:
    """Print detection, header errors, the loss to an ideal receiver and the airtime, over channels and SNRs."""
    print_info(
        f"{settings.burst_count} bursts a row at rate {settings.rate}: hackrf preset, offsets to 100 kHz, feedback on"
    )
    rows = []
    for label, channel, snrs_db in _CHANNELS_AND_SNRS_DB:
        for snr_db in snrs_db:
            seed = settings.seed + snr_db + _SEED_OFFSET
            link = measure_link(channel, snr_db, settings.rate, settings.burst_count, seed, phy_config=FORMAT_2)
            rows.append(
                [
                    label,
                    snr_db,
                    link.detected_burst_count,
                    link.correct_header_count,
                    link.wrong_header_count,
                    link.spurious_burst_count,
                    f"{link.loss_db:.2f}",
                    f"{link.smoothed_error_db:+.2f}",
                    f"{1e3 * link.mean_airtime_samples / DEFAULT_SAMPLE_RATE_HZ:.2f}",
                ]
            )
    count_titles = ["detected", "headers", "wrong headers", "spurious"]
    print_table(["channel", "SNR dB", *count_titles, "loss dB", "fed-back error dB", "airtime ms"], rows)


def _modulate_random_bursts(snr_db: float, phy_config: PhyConfig, settings: ModemBenchmarkSettings) -> ComplexArray:
    """Return the samples of 50 random bursts, in the mode and at the power level that are selected for this SNR."""
    rng = np.random.default_rng(settings.seed)
    parameters = select_tx_parameters(snr_db, phy_config)
    framer = Framer(phy_config, gap_samples=0)
    bursts = []
    for sequence in range(_SPECTRUM_BURST_COUNT):
        payload = make_random_payload(sequence, settings.rate, parameters.mode, rng)
        bursts.append(framer.modulate_slot([replace(payload, level=parameters.power_level)], 0).samples)
    return np.concatenate(bursts)


def _measure_amplified_link(
    amplify: SampleTransform, snr_db: float, phy_config: PhyConfig, settings: ModemBenchmarkSettings
) -> list[float]:
    """Return the payload's SNR, the adjacent channel power, the peak envelope and the mean power, all in dB."""
    scenario = StressScenario(interference.make_amplifier_stage(amplify))
    burst_count = max(settings.burst_count // 10, 1)
    link = measure_link(
        _AWGN, snr_db, settings.rate, burst_count, settings.seed, phy_config=phy_config, scenario=scenario
    )
    samples = _modulate_random_bursts(snr_db, phy_config, settings)
    upsampled = interference.upsample_to_radio_rate(samples)
    burst_power = np.mean(np.abs(samples[samples != 0]) ** 2)
    return [
        link.payload_snr_db,
        interference.measure_adjacent_channel_dbc(amplify(upsampled)),
        20 * np.log10(np.abs(upsampled).max()),
        10 * np.log10(burst_power / BURST_RMS**2),
    ]


def print_peak_power_table(settings: ModemBenchmarkSettings) -> None:
    """Print what `--power peak` gains over `--power average`, through an ideal and any measured amplifiers."""
    amplifiers: dict[str, SampleTransform] = {"ideal": np.asarray}
    if settings.measurement_directory is not None:
        for path in sorted(settings.measurement_directory.glob("pa_*/*.npz")):
            amplifiers[path.stem] = interference.fit_amplifier_model(path)
    rows = []
    for (label, amplify), snr_db in product(amplifiers.items(), (-20, -10, 0, 10, 20)):
        for phy_config in (FORMAT_2, _PEAK_LIMITED):
            values_db = _measure_amplified_link(amplify, snr_db, phy_config, settings)
            rows.append([label, snr_db, phy_config.power, *(f"{value_db:.1f}" for value_db in values_db)])
    value_titles = ["payload SNR dB", "adjacent dBc", "envelope dBFS", "mean power over reference dB"]
    print_table(["amplifier", "reference SNR dB", "power limit", *value_titles], rows)


def print_stress_table(settings: ModemBenchmarkSettings) -> None:
    """Print detection, header errors and the payload's SNR in each stress scenario."""
    rows = []
    for label, snr_db, channel, scenario in STRESS_SCENARIOS:
        link = measure_link(
            channel, snr_db, settings.rate, settings.burst_count, settings.seed, phy_config=FORMAT_2, scenario=scenario
        )
        counts = [link.detected_burst_count, link.correct_header_count, link.wrong_header_count]
        rows.append([label, snr_db, *counts, f"{link.payload_snr_db:.2f}"])
    print_table(["scenario", "SNR dB", "detected", "headers", "wrong headers", "payload SNR dB"], rows)


def _measure_object_stream(
    channel: ChannelSettings, scenario: StressScenario, settings: ModemBenchmarkSettings
) -> list[str]:
    """Send the bundled objects as one stream, and format the frames delivered, the mean CD and the mean airtime.

    A lost frame has the CD of an outage.
    """
    codec = create_codec("default")
    sources = codec.read_sources([])
    channel = channel.model_copy(update={"impairments": IMPAIRMENT_PRESETS["hackrf"]})
    simulator = StressSimulator(
        scenario, channel, _MEASURED_SNR_DB, settings.seed, run=SAMPLE_RUN_ID, air_format=FORMAT_2
    )
    objects = in_rounds(codec, sources, repeat=ceil(settings.burst_count / (5 * len(sources))))
    entries: list[Entry] = []
    ledger = Ledger(codec, entries.append)
    sender = Sender(codec, settings.rate, control=LockstepControl(FORMAT_2))
    for event in run_link(objects, sender, simulator, Listener(codec)):
        ledger.add(event)

    chamfer_distances = []
    airtimes_samples = []
    delivered_count = 0
    for entry in entries:
        if entry.sent is None:
            continue
        chamfer_distances.append((entry.record.metrics or codec.outage_metrics(entry.sent))["cd"])
        airtimes_samples.append(entry.record.airtime_samples or 0)
        if entry.record.status in ("ok", "damaged"):
            delivered_count += 1
    return [
        f"{delivered_count} of {len(chamfer_distances)}",
        f"{1e3 * np.array(chamfer_distances, float).mean():.2f}",
        f"{1e3 * np.mean(airtimes_samples) / DEFAULT_SAMPLE_RATE_HZ:.2f}",
    ]


def print_measured_channel_table(settings: ModemBenchmarkSettings) -> None:
    """Print the point codec's results beside recorded Wi-Fi, LTE and meter signals, and over measured channels."""
    if settings.measurement_directory is None:
        print_info("Skipped the recorded signals and measured channels; give their directory with --air.")
        return
    cases = [("none", _AWGN, _NO_STRESS)]
    interferers = interference.load_recorded_interferers(settings.measurement_directory)
    for (label, interferer), level_db in product(interferers.items(), _INTERFERER_LEVELS_DB):
        scenario = StressScenario(interferer=interferer, interferer_level_db=level_db)
        cases.append((f"{label} at {level_db:+d} dB", _AWGN, scenario))
    for path in sorted(settings.measurement_directory.glob("csi_*/*.npz")):
        cases.append((path.stem, ChannelSettings(kind=str(path)), _NO_STRESS))
    rows = ([label, *_measure_object_stream(channel, scenario, settings)] for label, channel, scenario in cases)
    print_table([f"at {_MEASURED_SNR_DB} dB", "frames", "CD e-3", "airtime ms"], rows)


def print_false_alarm_table(settings: ModemBenchmarkSettings) -> None:
    """Print the bursts that the receiver detects in noise, in synthetic interference and in captures without any."""
    rows: list[list[object]] = []
    for label, generate_chunk in (
        ("noise", sample_streams.generate_noise),
        *sample_streams.INTERFERENCE_GENERATORS.items(),
    ):
        duration_s = settings.noise_duration_s if label == "noise" else settings.noise_duration_s / 20
        chunks = sample_streams.iterate_chunks(generate_chunk, duration_s, settings.seed)
        rows.append([label, f"{duration_s:g}", sample_streams.count_bursts(chunks)])

    captures = {}
    if settings.capture_path is not None:
        captures[settings.capture_path.name] = sample_streams.read_cu8(settings.capture_path)
    if settings.measurement_directory is not None:
        for label, interferer in interference.load_recorded_interferers(settings.measurement_directory).items():
            captures[label] = interferer(np.random.default_rng(0))
    for label, samples in captures.items():
        rows.append([label, f"{len(samples) / DEFAULT_SAMPLE_RATE_HZ:.2f}", sample_streams.count_bursts([samples])])
    print_table(["stream", "seconds", "false bursts"], rows)


def print_speed_tables(settings: ModemBenchmarkSettings) -> None:
    """Print the modem's throughput and memory."""
    modem_speed.measure_speeds(settings.burst_count, settings.seed)


MODEM_BENCHMARKS = {
    "airtime": print_airtime_table,
    "links": print_link_table,
    "peak": print_peak_power_table,
    "hostile": print_stress_table,
    "measured": print_measured_channel_table,
    "false-alarms": print_false_alarm_table,
    "speed": print_speed_tables,
}
"""By the value of `--part` that selects each."""
