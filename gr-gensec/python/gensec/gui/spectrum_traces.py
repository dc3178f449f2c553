"""The traces of the spectrum chart. Each name is a key of `DashboardModel.spectrum_samples`, and the legend's text."""

INPUT_TRACE = "input"
"""The receiver's most recent samples, with or without a burst."""
BURST_TRACE = "last burst"
"""The last burst that was received, or in a transmitter the last one that was sent."""
