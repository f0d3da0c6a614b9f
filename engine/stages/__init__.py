"""What each actor does with one batch of frames.

A stage is a function from a request to a reply. A camera's state travels in both, so any call can
be repeated after a crash with the same result.
"""
