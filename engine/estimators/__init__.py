"""Estimators: how much, and where, a picture changed."""
