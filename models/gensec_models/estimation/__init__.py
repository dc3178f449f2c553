"""Learned OFDM channel estimation: GDCE from GAM-3DSC, and the networks that it is compared with.

GDCE is a conditional GAN followed by a diffusion model. Its input is a burst, resampled to an image of 16 time rows
by 48 subcarriers. docs/guides/channel-estimation.md describes the design.
"""
