"""Benchmarks: the only layer that holds reference patches and hidden tests."""
