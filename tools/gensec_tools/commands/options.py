"""Command-line options that several commands share: single options as annotations, and groups as dataclasses.

Typer derives an option's name from its parameter or field, unless the annotation names the option itself.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from gensec.phy.channel_models import CHANNEL_MODELS, ChannelModelName
from gensec_models.base.limits import (
    DEFAULT_TARGET_CHAMFER_DISTANCE,
    DENSE_CODEC_RATES,
    DENSE_CODEC_THRESHOLD_POINTS,
    MAX_COUNT_OPTION,
    MAX_REFINEMENT_STEPS,
    OBJECT_POINT_COUNT,
    POINT_CODEC_RATES,
)

DEFAULT_INTERVAL_S = 0.05
"""Default minimum time between two bursts on a radio."""
DEFAULT_ESTIMATOR = "lmmse"
"""Name of the default channel estimator."""
DEFAULT_VIEW_COUNT = 10
"""Default number of views that are rendered of an object for keypoint detection."""
MAX_RATE = DENSE_CODEC_RATES[-1]
"""Largest rate that an option accepts, in real symbols per frame."""
MAX_TIME_OPTION_S = 3600
"""Upper limit of the options that set a delay or the length of a tone."""


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate a command so that each of its dataclass parameters becomes one option per field.

    Typer sees the command's other parameters first, and then the fields of each group. The command receives each group
    as an instance of its dataclass. `inspect.unwrap` returns the undecorated command.
    """
    group_classes: dict[str, Any] = {}
    single_parameters = []
    group_parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        annotation: Any = parameter.annotation
        if is_dataclass(parameter.annotation):
            group_classes[name] = annotation
            group_parameters.extend(inspect.signature(annotation).parameters.values())
        else:
            single_parameters.append(parameter)

    @wraps(command)
    def call_with_groups(**arguments: Any) -> None:
        groups = {}
        for group_name, group_class in group_classes.items():
            field_values = {field.name: arguments.pop(field.name) for field in fields(group_class)}
            groups[group_name] = group_class(**field_values)
        command(**arguments, **groups)

    # Keyword-only parameters may be required even after one that has a default.
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in single_parameters + group_parameters]
    call_with_groups.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call_with_groups.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call_with_groups


def make_panel_option_factory(panel: str) -> Callable[..., Any]:
    """Return a factory of options that `--help` lists under the heading `panel`.

    The factory takes the help text, then any explicit option names, then keyword arguments of `typer.Option`.
    """

    def make_option(help_text: str | None = None, *option_names: str, **option_settings: Any) -> Any:
        return Option(*option_names, help=help_text, rich_help_panel=panel, **option_settings)

    return make_option


def make_address_option(help_text: str, *option_names: str) -> Any:
    """Return an option whose value is the address of a ZeroMQ socket."""
    return Option(*option_names, metavar="[HOST:]PORT", help=help_text)


def make_output_option(help_text: str, default: str = "a new directory in runs/") -> Any:
    """Return the `--out` option, which names an output directory. `--help` shows the text `default` as its default."""
    return Option("--out", metavar="DIR", help=help_text, show_default=default)


def make_directory_argument(help_text: str) -> Any:
    """Return a positional argument that must be an existing directory."""
    return Argument(exists=True, file_okay=False, help=help_text)


radio = make_panel_option_factory("Radio")
"""Creates an option under the heading Radio."""
_codec_option = make_panel_option_factory("Codec")
_modem_option = make_panel_option_factory("Modem")
_stream_option = make_panel_option_factory("Stream")
_feedback_option = make_panel_option_factory("Feedback over the air")

# Inputs, outputs and the length of a run

Files = Annotated[
    list[Path] | None,
    Argument(
        metavar="[FILE|DIR]...",
        help="The point clouds or meshes to read, or directories of them. The default is the bundled samples.",
    ),
]
Columns = Annotated[
    str | None,
    Option(metavar="_,x,y,z", help="The meaning of each column of a table, array or .bin file; _ skips a column."),
]
Out = Annotated[Path | None, make_output_option("The directory for the results.")]
Repeat = Annotated[int, Option(min=1, max=MAX_COUNT_OPTION, help="The number of times to send the list of inputs.")]
OpenEndedRepeat = Annotated[
    int | None,
    Option(
        min=0,
        max=MAX_COUNT_OPTION,
        help="The number of times to send the list of inputs. 0 repeats it until Ctrl-C.",
        show_default="1, or 0 with --live",
    ),
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The seed of all random number generators.")]
KeepSymbols = Annotated[bool, Option("--keep-symbols", help="Save the symbols of each frame as a .npy file.")]
Emd = Annotated[
    bool,
    Option(help="Also compute the exact earth mover's distance (EMD), which takes most of the run time."),
]
Tiles = Annotated[
    int,
    Option(min=1, max=256, help="Split each file into this many tiles, one per frame, which the receiver joins."),
]
FrameCount = Annotated[int | None, Option("--count", min=1, help="Stop a live run after this many frames.")]
Duration = Annotated[float | None, Option(min=0.1, help="Stop a live run after this many seconds.")]

# Channel

ChannelName = ChannelModelName
CHANNEL_HELP = (
    f"The channel model ({', '.join(CHANNEL_MODELS)}), or the .npz file of a channel that `rx --keep-channel` measured."
)
MeasuredChannelFile = Annotated[
    Path | None,
    Option("--channel", metavar="FILE", help="Use a measured channel, as saved by `rx --keep-channel`."),
]

# Codec

Device = Annotated[Literal["auto", "cpu", "cuda"], _codec_option("The device that runs the neural networks.")]
Model = Annotated[str, _codec_option("The name of bundled weights, or a weights file.", metavar="NAME|PATH")]
Keypoints = Annotated[
    Path | None,
    _codec_option("Detect keypoints first, with this store from `gensec keypoints build`.", metavar="STORE"),
]
Views = Annotated[int, _codec_option("The number of views to render for keypoint detection.", min=1, max=64)]
Photos = Annotated[
    Path | None,
    _codec_option(
        "Detect keypoints in these photos with camera poses, instead of rendered views. Requires a single input file.",
        metavar="SCENE",
    ),
]

# Modem

Header = Annotated[
    Literal["on", "off"],
    _modem_option("With off, frames are purely analog, and the object's position and size are not sent."),
]
Bandwidth = Annotated[
    float | None,
    _modem_option("The occupied bandwidth, from 0.2e6 to 15e6.", metavar="HZ", show_default="1.5e6"),
]
ObjectsPerBurst = Annotated[
    int, _modem_option("The number of objects that share one burst's preamble and header.", min=1, max=64)
]
KeepChannel = Annotated[
    bool, _modem_option("Save the channel estimates over time, for later use with --channel.", "--keep-channel")
]
Estimator = Annotated[
    str, _modem_option("The channel estimator: lmmse, ls, or a learned estimator's name or file.", metavar="NAME|PATH")
]

# Stream

Live = Annotated[
    bool, _stream_option("Display the link as it runs, instead of saving and scoring the objects.", "--live")
]
Fps = Annotated[
    float | None,
    _stream_option("Play this many frames per second, and skip any frame that cannot be sent in time.", min=0.01),
]
Topic = Annotated[
    str | None, _stream_option("The topic to read, if a ROS bag has several with point clouds.", metavar="NAME")
]
Listen = Annotated[
    str | None,
    _stream_option("Read point clouds from a ZeroMQ socket at this address, instead of files.", metavar="[HOST:]PORT"),
]

# Radio

_RADIO_KINDS = "uhd[:ARGS], hackrf[:ARGS] or soapy:ARGS"
RadioOrRecording = Annotated[
    str, radio(f"The radio ({_RADIO_KINDS}), or file:PATH for a SigMF recording.", metavar="KIND")
]
TxRadio = Annotated[str, radio(f"The radio: {_RADIO_KINDS}.", metavar="KIND")]
TxGain = Annotated[float | None, radio("The transmit gain.", metavar="DB", show_default="the lowest")]
RxGain = Annotated[float | None, radio("The receive gain.", metavar="DB", show_default="40% of the range")]
Antenna = Annotated[str | None, radio("The antenna port.", metavar="NAME", show_default="the driver's default")]
Amplifier = Annotated[bool, radio("Enable the RF amplifier of a HackRF.", "--amplifier")]
Profile = Annotated[Path | None, radio("Apply this profile from `gensec calibrate`.", metavar="FILE")]
Interval = Annotated[float, radio("The minimum time between bursts, in seconds.", min=0, max=MAX_TIME_OPTION_S)]


@dataclass(frozen=True)
class CodecOptions:
    """Options that select the codec and its weights, at either end of a link."""

    codec: Annotated[
        str,
        _codec_option(
            "The codec, as a registered name, MODULE:CLASS or FILE.py:CLASS. Its options may follow as ,KEY=VALUE.",
            metavar="SPEC",
        ),
    ] = "auto"
    model: Annotated[
        str,
        _codec_option(
            "The name of bundled weights, such as default or dense, or a weights file. auto uses the dense codec for "
            f"meshes and for clouds of over {DENSE_CODEC_THRESHOLD_POINTS:,} points, and otherwise the point codec.",
            metavar="NAME|PATH",
        ),
    ] = "auto"
    surface: Annotated[
        str,
        _codec_option("The weights of the point codec's surface model; off disables it.", metavar="auto|off|PATH"),
    ] = "auto"
    device: Device = "auto"


@dataclass(frozen=True)
class EncoderOptions(CodecOptions):
    """Codec options of a command that transmits."""

    rate: Annotated[
        str,
        _codec_option(
            f"The number of real symbols per object. The point codec takes {POINT_CODEC_RATES[0]} to "
            f"{POINT_CODEC_RATES[-1]}. For the dense codec it is an upper limit, of at most {MAX_RATE}.",
            metavar="N|auto",
        ),
    ] = "auto"
    target_cd: Annotated[float, _codec_option("The Chamfer distance (CD) that --rate auto aims for.")] = (
        DEFAULT_TARGET_CHAMFER_DISTANCE
    )
    refine: Annotated[
        int,
        _codec_option(
            "Optimize each object's symbols for this many steps before sending them (point codec). 40 works well.",
            min=0,
            max=MAX_REFINEMENT_STEPS,
            metavar="STEPS",
        ),
    ] = 0
    max_rate: Annotated[
        int | None,
        _codec_option("The largest rate that --rate auto may select.", min=1, max=MAX_RATE, show_default="no limit"),
    ] = None
    attributes: Annotated[Literal["on", "off"], _codec_option("Whether to send a scan's color or intensity.")] = "on"
    keep_outliers: Annotated[
        bool, _codec_option("Also send isolated points, and points at 0,0,0.", "--keep-outliers")
    ] = False
    columns: Columns = None
    keypoints: Keypoints = None
    views: Views = DEFAULT_VIEW_COUNT
    photos: Photos = None


@dataclass(frozen=True)
class DecoderOptions(CodecOptions):
    """Codec options of a command that receives."""

    sampler: Annotated[
        Literal["auto", "rectified", "ddim", "ddpm"], _codec_option("The sampler of the diffusion decoder.")
    ] = "auto"
    steps: Annotated[
        int, _codec_option("The number of diffusion steps. 0 uses the model's default.", min=0, max=10_000)
    ] = 0
    points: Annotated[
        int | None,
        _codec_option(
            "The number of points to decode.",
            show_default=f"{OBJECT_POINT_COUNT}; for the dense codec, about as many as the source has",
        ),
    ] = None
    seed: Seed = 0


@dataclass(frozen=True)
class TransceiverOptions(DecoderOptions, EncoderOptions):
    """Codec options of a command that both transmits and receives."""


@dataclass(frozen=True)
class PhyOptions:
    """Options of the physical layer. None stands for an option that was not given."""

    bandwidth: Bandwidth = None
    power: Annotated[
        Literal["peak", "average"] | None,
        _modem_option(
            "Whether the transmitter is limited by its peak or its average power. With peak, the modem limits the "
            "peaks, which raises the mean power.",
            show_default="peak on a radio, otherwise average",
        ),
    ] = None


@dataclass(frozen=True)
class StreamOptions:
    """Options that make a transmitter send a stream of frames."""

    live: Live = False
    fps: Fps = None
    topic: Topic = None
    listen: Listen = None
    duration_s: Duration = None

    @property
    def is_real_time(self) -> bool:
        """Whether frames are played at a fixed frame rate, and skipped if they are late."""
        return bool(self.fps or self.live)


@dataclass(frozen=True)
class FeedbackRadioOptions:
    """Options of the radio link that carries feedback from the receiver to the transmitter."""

    feedback_freq: Annotated[
        float | None, _feedback_option("A second carrier frequency, on which rx transmits feedback.", metavar="HZ")
    ] = None
    feedback_radio: Annotated[
        str | None,
        _feedback_option(
            "The radio for the feedback.", metavar="KIND", show_default="that of --radio, if it is full duplex"
        ),
    ] = None
    feedback_gain: Annotated[
        float | None,
        _feedback_option(
            "The gain of the feedback radio.", metavar="DB", show_default="the lowest on rx; 40% of the range on tx"
        ),
    ] = None


@dataclass(frozen=True)
class TuningOptions:
    """The carrier frequency and the sample rate of a radio."""

    freq: Annotated[float | None, radio("The carrier frequency. It is required for a radio.", metavar="HZ")] = None
    sample_rate: Annotated[
        float | None,
        radio(
            "The radio's sample rate. The default is 4/3 of the bandwidth, or the next rate that the radio supports. "
            "A HackRF runs at 8e6 or more.",
            metavar="HZ",
        ),
    ] = None


@dataclass(frozen=True)
class RadioPairOptions(TuningOptions):
    """Radio options of a command that transmits and receives in one process."""

    rx_radio: Annotated[
        str | None, radio("Receive with this second radio.", metavar="KIND", show_default="that of --radio")
    ] = None
    rx_gain: RxGain = None
    tx_antenna: Antenna = None
    rx_antenna: Antenna = None


@dataclass(frozen=True)
class GainStepOptions(RadioPairOptions):
    """Radio options of a command that steps through transmit gains."""

    min_tx_gain: Annotated[
        float | None, radio("The transmit gain of the first step.", metavar="DB", show_default="the lowest")
    ] = None
    step_db: Annotated[float, radio("The step between transmit gains, in dB.", min=0.25)] = 5
    profile: Profile = None
    interval_s: Interval = DEFAULT_INTERVAL_S
