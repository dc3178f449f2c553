"""The additive white Gaussian noise channel: one static path, of unit gain and random phase."""

from gensec.phy.channel_models.model import ChannelModel

AWGN = ChannelModel(
    name="awgn",
    label="AWGN",
    paths=((0.0, 0.0),),
    has_line_of_sight=True,
    line_of_sight_doppler_ratio=0.0,
)

MODELS = (AWGN,)
