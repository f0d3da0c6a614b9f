"""One run: starts the cameras, and passes their reports to every output."""
