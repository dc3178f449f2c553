"""Forward error correction (FEC): channel codes, QAM mapping, and the choice of both for an SNR."""
