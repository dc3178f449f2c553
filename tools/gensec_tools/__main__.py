"""Entry point that makes `python -m gensec_tools` equivalent to the `gensec` command."""

from gensec_tools.cli import main

main()
