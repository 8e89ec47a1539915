"""The audit: does someone else's node survive the engine's threads?"""
