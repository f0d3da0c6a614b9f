"""Warpers: carry detections forward without the detector."""
