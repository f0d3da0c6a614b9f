"""Counting lines, zones and masks."""
