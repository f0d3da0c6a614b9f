"""Fits the learned parts. Only this and the preparation of a model import torch."""
