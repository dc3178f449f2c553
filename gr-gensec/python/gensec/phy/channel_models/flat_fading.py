"""Flat fading channels, whose gain varies in time but is the same on all subcarriers."""

from gensec.phy.channel_models.model import ChannelModel

RAYLEIGH = ChannelModel(name="rayleigh", label="Rayleigh", paths=((0.0, 0.0),))

RICIAN = ChannelModel(
    name="rician",
    label="Rician",
    paths=((0.0, 0.0), (0.0, 0.0)),  # The direct ray, and the scattered component.
    has_line_of_sight=True,
    uses_rician_k=True,
)

MODELS = (RAYLEIGH, RICIAN)
