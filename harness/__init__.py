"""rrmatrix: plan, provision, drive, store, judge, report."""

__version__ = "0.1.0"
