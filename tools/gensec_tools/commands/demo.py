"""The `gensec demo` command: a live comparison of the dense codec with the digital baseline."""

from inspect import unwrap
from typing import Annotated

from typer import Option

from gensec_models.base.errors import InputError
from gensec_models.base.limits import DENSE_CODEC_RATES
from gensec_tools.commands import links, options


@options.expand_option_groups
def run_demo(
    radio_options: options.RadioPairOptions,
    phy_options: options.PhyOptions,
    files: options.Files = None,
    output_directory: options.Out = None,
    rate: Annotated[
        int,
        Option(
            min=DENSE_CODEC_RATES[0], max=options.MAX_RATE, help="The number of real symbols per frame, for each codec."
        ),
    ] = 16384,
    fps: options.Fps = None,
    topic: options.Topic = None,
    listen: options.Listen = None,
    duration_s: options.Duration = None,
    snr_schedule: Annotated[
        str | None,
        Option(
            "--snr", metavar="DB", help="The SNR of the simulated channel.", show_default=links.DEFAULT_SNR_SCHEDULE
        ),
    ] = None,
    channel: Annotated[
        str | None, Option(metavar="NAME|FILE", help=options.CHANNEL_HELP, show_default=links.DEFAULT_CHANNEL)
    ] = None,
    radio: Annotated[
        str | None, options.radio("Use this radio instead of a simulated channel.", metavar="KIND")
    ] = None,
    tx_gain: options.TxGain = None,
    profile: options.Profile = None,
) -> None:
    """Show a moving scan as sent by the dense codec and by the digital baseline, side by side, at equal airtime."""
    has_channel_options = bool(snr_schedule or channel)
    has_radio_options = tx_gain is not None or profile is not None or radio_options != options.RadioPairOptions()
    if (radio and has_channel_options) or (not radio and has_radio_options):
        raise InputError("give either --radio with the radio options, or --snr and --channel for a simulated channel")

    common_arguments = {
        "codec_options": options.TransceiverOptions(codec="compare", rate=str(rate)),
        "phy_options": phy_options,
        "stream_options": options.StreamOptions(live=True, fps=fps, topic=topic, listen=listen, duration_s=duration_s),
        "files": files,
        "output_directory": output_directory,
    }
    # `unwrap` removes the `with_groups` decorator, so that the commands take the option groups as dataclasses.
    if radio:
        run_radio_link = unwrap(links.run_radio_link)
        run_radio_link(**common_arguments, radio_options=radio_options, radio=radio, tx_gain=tx_gain, profile=profile)
    else:
        run_loopback = unwrap(links.run_loopback)
        run_loopback(
            **common_arguments,
            channel=channel or links.DEFAULT_CHANNEL,
            snr_schedule=snr_schedule or links.DEFAULT_SNR_SCHEDULE,
        )
