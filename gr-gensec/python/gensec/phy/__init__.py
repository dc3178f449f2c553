"""The physical layer: a burst OFDM modem and simulated channels. It imports neither torch nor GNU Radio.

`transmitter` turns frames into samples, `channel` distorts them, and `receiver` recovers the frames.
docs/reference/air-format.md specifies the signal. The package uses these terms:

- A *real symbol* is one real number of a payload. Two of them make one complex symbol.
- A *resource element*, or element, is one subcarrier of one OFDM symbol. It carries one complex symbol.
- A *grid* is an array of resource elements, of shape (symbol_count, SUBCARRIER_COUNT).
- A *reference grid* holds the transmitted value of each element that the receiver knows, and 0 elsewhere.
- A *burst* is a preamble followed by OFDM symbols. It carries up to 64 *frames* of equal length.
- A frame is a whole payload, or a *fragment* of a payload that is too long for one burst.
- A *segment* is 8,192 consecutive real symbols of a payload. Fragments start at segment boundaries.
- The *CFO* is the carrier frequency offset, in cycles per sample. The *SFO* is the sampling frequency offset, as a
  ratio.
"""
