"""Sweeps: experiments that measure codecs or channel estimators over a grid of channels, SNRs and rates.

A `SweepConfig` lists curves, each of which is one codec or estimator. A `ResumableSweep` measures one `SweepPoint` for
each curve, channel, SNR and rate, and appends it to a journal. A measured curve is a `Trace`, and a `Chart` combines
traces into a figure and tables. An outage is a frame that was lost, could not be decoded, or has erased slices.

Only `radio_sweep` imports GNU Radio.
"""
