"""Giving each scoring request to a version, and to the event loop or a subprocess."""
