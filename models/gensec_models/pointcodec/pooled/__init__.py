"""The design of the point codec that GenSeC-PC publishes, which pools the whole object into one feature vector."""
