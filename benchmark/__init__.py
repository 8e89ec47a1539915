"""rrmatrix's own speed against its targets: `nox -s benchmark`. See docs/performance.md."""
