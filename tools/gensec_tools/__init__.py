"""The command line, reports and benchmarks."""
