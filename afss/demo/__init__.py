"""Synthetic cameras with exact ground truth, and a small detector for their objects alone."""
