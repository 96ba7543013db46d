"""Benchmarks over real clusters on loopback. Run them with `make bench`."""
