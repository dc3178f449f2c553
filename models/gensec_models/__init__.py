"""Point clouds, their codecs and training. Nothing here needs GNU Radio."""
