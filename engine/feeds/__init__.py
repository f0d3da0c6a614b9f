"""Feeds: a camera's frames as runs, at the pace that its kind of source calls for."""
