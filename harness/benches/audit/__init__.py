"""The audit: does someone else's node survive the engine's threads?"""

from harness.benches.audit.bench import BENCH

__all__ = ["BENCH"]
