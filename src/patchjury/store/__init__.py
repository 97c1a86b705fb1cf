"""Run folders and caches."""
