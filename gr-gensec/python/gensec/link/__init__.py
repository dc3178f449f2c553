"""The link layer as plain Python objects: encoding, framing, link adaptation, flow control and decoding.

GNU Radio blocks, sweeps and benchmarks all use these same objects.
"""
