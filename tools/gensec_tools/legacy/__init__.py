"""Support for data that earlier releases stored."""
