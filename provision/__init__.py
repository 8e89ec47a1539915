"""Obtain, verify, start and stop an engine."""
