"""Whether a candidate version goes live."""
