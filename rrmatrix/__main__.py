"""`python -m rrmatrix` is the `rrmatrix` command."""

import harness.__main__  # noqa: F401
