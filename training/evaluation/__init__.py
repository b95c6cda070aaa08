"""Measuring a network on rows that it was not fitted on."""
