"""A node's detectors, shared by all its cameras."""
