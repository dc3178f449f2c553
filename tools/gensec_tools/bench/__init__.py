"""The benchmarks behind `gensec bench`, which measure the results in the manual."""
