"""The point codec, which sends an object of 1,024 points as analog symbols (after GenSeC-PC).

Its four stages are the semantic encoder, the joint source-channel coding (JSCC) encoder, the JSCC decoder and the
diffusion decoder. `pooled` implements them as published, and `token` in this project's design. `surface` adds networks
to a token model that decode surfaces of any density. Equation numbers refer to GenSeC-PC.

Coordinates are normalized: the object is centered, and its RMS radius is 1. A rate is a count of real symbols.
"""
