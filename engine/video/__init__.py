"""Reads video: sources, decoding, timing and pictures."""
