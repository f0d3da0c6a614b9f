"""Trains the reward policy on recorded detections."""
