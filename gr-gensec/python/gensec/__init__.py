"""A GNU Radio testbed for semantic communication: the OFDM modem, the link layer, recordings and blocks."""

__version__ = "0.3.0"
