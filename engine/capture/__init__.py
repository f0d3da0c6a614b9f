"""Turns a camera's decoded frames into frame batches, at the pace that its source calls for."""
