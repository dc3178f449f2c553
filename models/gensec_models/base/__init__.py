"""Foundations of all other packages: errors, settings, file I/O and bit fields. Does not import torch."""
