"""The algorithms and video I/O: plain Python that knows nothing of Ray."""
