"""Detectors, their input and their preparation."""
