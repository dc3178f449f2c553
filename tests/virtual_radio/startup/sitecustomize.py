"""Puts a new interpreter on the virtual clock. The harness adds this directory to PYTHONPATH."""

from virtual_radio.clock import install_virtual_time

install_virtual_time()
