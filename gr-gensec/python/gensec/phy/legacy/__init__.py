"""Support for the signals in recordings and regression cases that earlier releases stored."""
