"""The public codec interface, finding a codec by name, and the baselines."""
