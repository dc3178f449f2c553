"""The subcommands of `gensec`. Each one parses its options, calls the library and prints the result.

A module that defines a command imports NumPy, PyTorch and GNU Radio only inside its functions, so that `--help` and
usage errors are fast. The docstring of a command function is its help text.
"""
