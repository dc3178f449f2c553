"""Baselines for small objects, which are 1,024 normalized points."""
