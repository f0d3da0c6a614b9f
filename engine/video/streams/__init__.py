"""The ways in which a live source sends its video. Each becomes a series of packets."""
