"""Synchronization: finding bursts in a stream, and estimating their timing and frequency offsets.

The stages run in this order: `front_end`, `preamble_detection`, `preamble_sync`, `ofdm_demodulation`, `tracking`.
"""
