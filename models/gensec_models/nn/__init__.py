"""Building blocks that the neural networks share: layers, gates, samplers, device selection and weights files."""
