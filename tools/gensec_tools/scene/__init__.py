"""The steps of `gensec scene`, which extracts an object from posed photos, transmits it and reconstructs it in 3D.

`pipeline` runs the steps in order. Each step writes one directory, which `step_cache` reuses in later runs.
"""
