"""The results of a run: matching received frames to sent ones, computing their metrics, and storing them."""
