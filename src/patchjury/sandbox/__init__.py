"""Isolated shells: bubblewrap, containers and the bare host."""
