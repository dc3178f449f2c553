"""The analog transmission of the surface inside each block, and its reconstruction as points."""
