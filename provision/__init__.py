"""Obtain, verify, start and stop an engine. Nothing here imports from `harness`."""
