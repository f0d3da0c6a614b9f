"""Stores the counts of lines and zones, and exports them as CSV."""
