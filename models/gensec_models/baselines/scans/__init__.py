"""Baselines for scans, which keep all their points and their colors or intensity."""
