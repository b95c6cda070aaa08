"""Checking a version against a table: for drift, and on newly labelled rows."""
