"""One module a bench. A module here that defines `BENCH` is found by `registry`."""
