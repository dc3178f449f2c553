"""Source coding tools that the dense codec and the digital baselines share."""
