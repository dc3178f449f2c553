"""The surface model: networks that extend a frozen token model to send and decode surfaces of any density.

At the transmitter, it rotates the object (`orientation`) and corrects the symbols (`symbol_fitter`, `refiner`). At the
receiver, it generates the points (`decoder`). docs/design/point-codec.md describes the design.
"""
