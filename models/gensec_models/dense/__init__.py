"""The dense codec, which transmits a scan of any size with its colors or intensity.

The scan is divided into blocks of voxels. Which blocks are occupied is sent digitally, as an octree. The surface inside
the blocks (`geometry`) and its colors (`attributes`) are sent mostly as analog symbols. `scan_encoder` and
`scan_decoder` combine these parts, and `rate_control` divides the symbol budget among them.
See docs/design/dense-codec.md.
"""
