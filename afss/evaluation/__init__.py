"""Scores tracks against ground truth, or against other tracks."""
