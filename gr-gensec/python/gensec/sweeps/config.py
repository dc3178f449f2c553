"""The settings of a sweep. The field names are the keys of sweep files, journals and results.json."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from gensec.phy.channel_models import validate_channel_kind
from gensec.phy.config import FORMAT_2, PhyConfig
from gensec.phy.snr_schedule import SNR_LIMIT_DB
from gensec_models.base.limits import MAX_COUNT_OPTION
from gensec_models.base.schema import Settings, read_yaml_settings, resolve_name_or_path

BUNDLED_SWEEP_DIRECTORY = Path(__file__).with_name("files")

AUTO_RATE = 0
"""The stored value of the rate `auto`, with which the codec chooses a rate for each object."""
DEFAULT_ESTIMATOR = "lmmse"
"""The channel estimator of a curve that names none."""
MAX_POINT_COUNT = 100_000
"""The limit on the points of one sweep, where each `best_of` variant counts separately."""

# Sweeps accept these two channels besides the registered channel models.
PER_SYMBOL_RAYLEIGH_CHANNEL = "rayleigh-per-symbol"
"""Independent Rayleigh fading of every complex symbol. It exists at symbol level only."""
RICIAN_UMI_CHANNEL = "rician-umi"
"""Rician fading with the shadowing of the urban microcell (UMi) path loss model."""

RADIO_CHANNEL = "radio"
"""The `channel` of points that were measured over real radios."""


def _validate_channel(kind: str) -> str:
    """Accept a registered channel model, one of the channels that only sweeps have, or a measured channel's path."""
    return validate_channel_kind(kind, PER_SYMBOL_RAYLEIGH_CHANNEL, RICIAN_UMI_CHANNEL)


def _parse_auto_rate(rate: object) -> object:
    """Replace the word `auto` with `AUTO_RATE`."""
    return AUTO_RATE if rate == "auto" else rate


SimulationLevel = Literal["symbols", "waveform"]
XAxisName = Literal["snr", "rate", "airtime", "symbols", "bits", "ratio", "energy", "latency", "gain"]
_ChannelKind = Annotated[str, AfterValidator(_validate_channel)]
_Rate = Annotated[int, BeforeValidator(_parse_auto_rate), Field(ge=AUTO_RATE, le=MAX_COUNT_OPTION)]
_SnrDb = Annotated[float, Field(ge=-SNR_LIMIT_DB, le=SNR_LIMIT_DB)]


class CurveConfig(Settings):
    """One curve of a sweep: a codec with its options, or a channel estimator alone."""

    codec: str | None = None
    """The codec, as for `--codec`. If it is None, the curve shows the NMSE of `estimator`."""
    estimator: str | None = None
    """The receiver's channel estimator, as for `--estimator`."""
    label: str = ""
    """Text that is appended to the codec's label in legends and tables."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Arguments for the codec's constructor."""
    best_of: tuple[dict[str, Any], ...] = Field(default=({},), min_length=1)
    """Variants of the codec, as further options. Each point shows the variant with the best first metric."""
    level: SimulationLevel | None = None
    """If set, it replaces the sweep's `level` for this curve."""
    rates: tuple[_Rate, ...] | None = None
    """If set, they replace the sweep's `rates` for this curve."""
    fixed_snr_db: _SnrDb | None = None
    """If set, there is no feedback, and link adaptation always assumes this SNR."""
    feedback_delay_frames: int = Field(default=0, ge=0, le=10_000)
    """The age of the SNR that link adaptation gets."""


class SweepConfig(Settings):
    """The curves of a sweep, the conditions under which they are measured, and the default axes of its figure."""

    title: str
    curves: tuple[CurveConfig, ...] = Field(min_length=1)
    channels: tuple[_ChannelKind, ...] = Field(default=("awgn",), min_length=1)
    snrs_db: tuple[_SnrDb, ...] = Field(default=(-15, -10, -5, 0, 5, 10, 15, 20), min_length=1)
    rates: tuple[_Rate, ...] = Field(default=(512,), min_length=1)
    """Numbers of real symbols in a frame, or `AUTO_RATE`."""
    equal_airtime: bool = False
    """Whether baselines get the total airtime that the first curve takes at each rate, instead of the rate itself."""
    level: SimulationLevel = "symbols"
    """`symbols` simulates `y = h x + n` with a known channel. `waveform` runs the whole OFDM modem."""
    header: bool = True
    """Whether frames have a header."""
    air: PhyConfig = FORMAT_2
    """The PHY configuration: format version, bandwidth and power constraint."""
    impairments: str = "none"
    """The hardware impairments at waveform level, as for `--impairments`."""
    doppler_hz: float = Field(default=0, ge=0, le=1000)
    """The maximum Doppler shift. It varies the channel within a burst, so it needs the waveform level."""
    shadowing_db: float = Field(default=0, ge=0, le=30)
    """The standard deviation of a slow drift of the mean SNR, which feedback can track."""
    data: tuple[str, ...] = ()
    """One data set directory, or files and directories. If it is empty, the bundled samples are sent."""
    split: Literal["train", "val", "test"] = "val"
    """The split to send if `data` is a data set."""
    objects: PositiveInt | None = None
    """The maximum number of objects to send."""
    frames: int = Field(default=64, ge=1, le=MAX_COUNT_OPTION)
    """The minimum number of frames for each point. It is rounded up so that all objects are sent equally often."""
    seed: int = Field(default=0, ge=0)
    x: XAxisName = "snr"
    """The horizontal axis of the figure."""
    metric: str | None = None
    """The vertical axis of the figure. By default it is the codec's first metric."""

    def get_curve_rates(self, curve: CurveConfig) -> tuple[int, ...]:
        """Return the rates at which `curve` is measured."""
        return curve.rates or self.rates

    def get_curve_level(self, curve: CurveConfig) -> SimulationLevel:
        """Return the level at which `curve` is simulated."""
        return curve.level or self.level

    @model_validator(mode="after")
    def _check_curves(self) -> Self:
        """Reject curves that cannot be measured together or at their level, and sweeps that are too large."""
        if len({curve.codec is None for curve in self.curves}) > 1:
            raise ValueError("some curves name a codec and others do not; name a codec in every curve or in none")
        setting_count = sum(len(self.get_curve_rates(curve)) * len(curve.best_of) for curve in self.curves)
        point_count = setting_count * len(self.channels) * len(self.snrs_db)
        if point_count > MAX_POINT_COUNT:
            raise ValueError(
                f"the sweep has {point_count:,} points, but the limit is {MAX_POINT_COUNT:,}; "
                "list fewer curves, channels, SNRs or rates"
            )
        for curve in self.curves:
            needs_waveform = curve.estimator or self.doppler_hz
            if curve.codec and needs_waveform and self.get_curve_level(curve) == "symbols":
                raise ValueError(
                    f"codec {curve.codec} is simulated at level=symbols, which supports neither an estimator nor "
                    "doppler_hz; set level to waveform"
                )
        return self


def load_sweep_config(name_or_path: str) -> SweepConfig:
    """Read a bundled sweep by its name, or any sweep's YAML file by its path.

    Raises:
        InputError: There is no such sweep, or its file is invalid.
    """
    path = resolve_name_or_path("sweep", name_or_path, BUNDLED_SWEEP_DIRECTORY.glob("*.yaml"))
    return read_yaml_settings(SweepConfig, path)
