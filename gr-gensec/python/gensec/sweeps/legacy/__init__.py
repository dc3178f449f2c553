"""Readers of the sweep journals and results that earlier releases wrote."""
