"""`afss check`: tries what a config names, without running it."""
