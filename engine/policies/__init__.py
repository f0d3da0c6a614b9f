"""Policies: FULL, WARP or SKIP for each frame."""
