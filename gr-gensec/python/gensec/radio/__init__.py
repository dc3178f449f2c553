"""Sources and sinks of baseband samples: software-defined radios and SigMF recordings."""
