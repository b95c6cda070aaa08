"""Fitting the ensemble of the auto recipe."""
