"""Decoders of image payload formats that are only found in stored recordings."""
