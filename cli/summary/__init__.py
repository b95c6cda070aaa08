"""A version's summary for the terminal."""
