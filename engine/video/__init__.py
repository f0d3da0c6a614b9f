"""Reading video: sources, decoding, timing and pictures."""
