"""Thin Ray shells around the engine, their wiring and their supervision."""
