"""Hybrid digital-analog transform coding of a slice's colors or intensity. Nothing in this package is learned.

1. `patches` projects the points' luma and chroma along a coordinate axis onto small square images.
2. `patch_transform` turns those images into DCT and Haar coefficients.
3. `coefficient_model` gives each coefficient an expected magnitude, its scale, from a few parameters.
4. `attribute_coding` sends the parameters as FEC-coded bits, and the coefficients with large scales as analog symbols.

`mode_decision` is the encoder's search for the parameters, with the costs of `rate_model`.
"""
