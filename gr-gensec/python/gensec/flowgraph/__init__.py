"""Builds the commands' flowgraphs from the blocks, and runs them to completion."""
