"""Measurements on real radios: calibration profiles, and reconstruction quality against SNR."""
