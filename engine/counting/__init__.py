"""Turns tracks into line crossings and zone visits."""
